#include "weft/stablehlo/scored_loss.h"

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/source.h"
#include "weft/graph/ops/tiled_cross_entropy.h"
#include "weft/stablehlo/loop.h"

namespace weft::stablehlo {

Tensors CrossEntropyOfScored(const CrossEntropyOp& op, const Tensors& inputs, int64_t tile) {
  const int64_t tokens = inputs[2].count();
  const int64_t room = (tokens + tile - 1) / tile * tile;
  const auto nowhere = static_cast<double>(room);
  const auto flat = [&](const Tensor& x) { return Reshape(x, {tokens, x.count() / tokens}); };
  const Tensor hidden = flat(inputs[0]);
  const Tensor table = Cast(inputs[1], hidden.dtype());
  const Tensor targets = flat(inputs[2]);
  const Tensor weights = flat(inputs[3]);

  // The places of those tokens, and then places past the end, whose results Put drops.
  const Tensor scored = 1 - Equal(weights, 0);
  const Tensor places =
      Put(Full({kI32, {room, 1}}, nowhere), {0}, Select(scored, CumSum(scored, 0) - 1, nowhere), Iota({tokens, 1}, 0));
  const Tensor tiles = (SumAll(scored) + static_cast<double>(tile - 1)) / static_cast<double>(tile);

  Tensors zeros(2, Full(weights.type(), 0));
  if (op.with_gradients) zeros.push_back(Full(hidden.type(), 0));
  if (op.with_gradients && !op.frozen_table) zeros.push_back(Full(table.type().As(kF32), 0));
  Tensors outputs = Loop(Full({kI32}, 0), tiles, zeros, [&](const Tensor& index, const Tensors& so_far) {
    const Tensor own = DynamicSlice(places, index * static_cast<double>(tile), tile, 0);
    const auto take = [&](const Tensor& x) { return Take(x, Reshape(own, {1, tile})); };
    const Tensor share = Select(Reshape(Less(own, nowhere), {1, tile, 1}), take(weights), 0);
    Tensors next = CrossEntropyOfTile(op, {take(hidden), table, take(targets), share}, {});
    for (size_t i = 0; i < next.size(); ++i)
      next[i] = i < 3 ? Put(so_far[i], {0}, own, Squeeze(next[i], 0)) : so_far[i] + next[i];
    return next;
  });

  for (size_t i = 0; i < std::min<size_t>(outputs.size(), 3); ++i)
    outputs[i] = Reshape(outputs[i], inputs[i < 2 ? 2 : 0].shape());
  outputs.insert(outputs.begin(), SumAll(inputs[3] * (outputs[0] + outputs[1])));
  return outputs;
}

}  // namespace weft::stablehlo
