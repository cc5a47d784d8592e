#include "weft/graph/ops/tiled_cross_entropy.h"

#include "weft/graph/ops/einsum.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/source.h"
#include "weft/graph/scan.h"

namespace weft {
namespace {

// [batch, length, ...] as [tiles, 1, tile, width], padded with zeros.
Tensor ToTiles(const Tensor& x, int64_t tiles, int64_t tile) {
  const int64_t tokens = x.size(0) * x.size(1);
  const int64_t width = x.count() / tokens;
  Tensors parts{Reshape(x, {tokens, width})};
  if (tiles * tile > tokens) parts.push_back(Full({x.dtype(), {tiles * tile - tokens, width}}, 0));
  return Reshape(Concat(parts, 0), {tiles, 1, tile, width});
}

Tensor FromTiles(const Tensor& x, const Shape& shape) {
  return Reshape(Slice(Reshape(x, {x.size(0) * x.size(2), x.size(3)}), 0, 0, shape[0] * shape[1]), shape);
}

}  // namespace

Tensors CrossEntropyOfTile(const CrossEntropyOp& op, const Tensors& inputs, const Group& vocabulary) {
  const auto& [tied, scale, soft_cap] = op.options;
  const Tensor& hidden = inputs[0];
  const Tensor& table = inputs[1];
  const int64_t words = table.size(tied ? 0 : 1);
  const Tensor logits = Logits({hidden, table, op.options});
  const Tensor is_target = Equal(Iota({words}, 0), inputs[2] - IndexIn(vocabulary) * static_cast<double>(words));
  const Tensor top = AllMax(MaxOver(logits, 2), vocabulary);
  const Tensor log_sum = top + Ln(AllReduce(Sum(Exp(logits - top), 2), vocabulary));
  Tensors results{log_sum - AllReduce(Sum(Select(is_target, logits, 0), 2), vocabulary), op.z_loss * log_sum * log_sum};
  if (!op.with_gradients) return results;

  Tensor slope = (1 + 2 * op.z_loss * log_sum) * Exp(logits - log_sum) - Cast(is_target, kF32);
  if (soft_cap != 0) slope = slope * (1 - logits * logits / (soft_cap * soft_cap));
  slope = Cast(slope * (scale * inputs[3]), hidden.dtype());
  results.push_back(Einsum(tied ? "btv,ve->bte" : "btv,ev->bte", slope, table));
  if (op.frozen_table) return results;
  results.push_back(Cast(tied ? Einsum("btv,bte->ve", slope, hidden) : Einsum("bte,btv->ev", hidden, slope), kF32));
  return results;
}

Tensors CrossEntropyByTiles(const CrossEntropyOp& op, const Tensors& inputs, const Group& vocabulary,
                            int64_t tile_tokens) {
  const int64_t tokens = inputs[2].count();
  const int64_t tiles = (tokens + tile_tokens - 1) / tile_tokens;
  const int64_t tile = (tokens + tiles - 1) / tiles;
  const Tensor table = Cast(inputs[1], inputs[0].dtype());
  const Tensors stacks{ToTiles(inputs[0], tiles, tile), ToTiles(inputs[2], tiles, tile),
                       ToTiles(inputs[3], tiles, tile)};
  const Tensor zeros = Full(table.type().As(kF32), 0);

  ScanBuilder scan(tiles);
  Tensors results =
      CrossEntropyOfTile(op, {scan.Slice(stacks[0]), table, scan.Slice(stacks[1]), scan.Slice(stacks[2])}, vocabulary);
  Tensors carries;
  if (op.with_gradients && !op.frozen_table) {
    carries.push_back(scan.Carry(zeros) + results.back());
    results.pop_back();
  }
  const Tensors scanned = scan.Finish(carries, results);

  const Tensor idle = Equal(inputs[3], 0);
  const Tensor cross_entropy = Select(idle, 0, FromTiles(scanned[carries.size()], inputs[2].shape()));
  const Tensor z = Select(idle, 0, FromTiles(scanned[carries.size() + 1], inputs[2].shape()));
  Tensors outputs{SumAll(inputs[3] * (cross_entropy + z)), cross_entropy, z};
  if (op.with_gradients) outputs.push_back(FromTiles(scanned.back(), inputs[0].shape()));
  if (!carries.empty()) outputs.push_back(scanned[0]);
  return outputs;
}

}  // namespace weft
