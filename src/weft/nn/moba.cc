#include "weft/nn/moba.h"

#include <algorithm>

#include "weft/graph/ops/einsum.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/ranking.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/source.h"
#include "weft/nn/paging.h"

namespace weft {
namespace {

// The first `count` blocks of the last axis, on an axis of their own.
Tensor InBlocks(const Tensor& x, int64_t count, int64_t size) {
  Shape shape = x.shape();
  shape.at(shape.size() - 1) = count;
  shape.push_back(size);
  return Reshape(Slice(x, -1, 0, count * size), shape);
}

// Each query's product with the sum of each block's keys, which ranks them as the mean does.
Tensor ScoreBlocks(const Pass& pass, const Tensor& q, const KeysAndValues& memory, int64_t count) {
  const int64_t size = pass.mixture.size;
  if (pass.paging != nullptr) {
    return Squeeze(Sum(InBlocks(pass.paging->Scores(q, memory.parts, pass.keys), count, size), 4), 4);
  }
  // If block n is whole, it holds place (n + 1) size - 1, whose document says where it starts.
  const Tensor k = Cast(StopGradient(memory.parts[0]), kF32);
  const auto step = static_cast<double>(size);
  const Tensor origin = Slice(InBlocks(pass.keys.first, count, size), 2, size - 1, size);
  const Tensor inside = Iota({k.size(1)}, 0) - (Iota({count, 1}, 0) * step + Remainder(origin, step));
  const Tensor members = Cast(Less(Less(inside, 0), Less(inside, step)), kF32);
  return AllScores(StopGradient(q), Einsum("bns,bskd->bnkd", members, k));
}

}  // namespace

KeyRange ChooseBlocks(const Pass& pass, const Tensor& q, const KeysAndValues& memory) {
  const KeyRange& keys = pass.keys;
  const auto [size, seen] = pass.mixture;
  Require<UsageError>(keys.block == 0, "moba cannot go with another choice of keys");
  const int64_t places =
      pass.paging != nullptr ? pass.paging->layout().columns() * pass.paging->layout().page_size : q.size(1);
  const int64_t earlier = (places - 1) / size;  // The most blocks before a token's own.
  if (earlier < seen) return keys;

  const auto step = static_cast<double>(size);
  const auto per_head = [](const Tensor& x) { return ExpandDims(ExpandDims(x, 2), 3); };
  const Tensor own = per_head((keys.end - 1 - Remainder(keys.first, step)) / step);
  Tensor chosen = Equal(Iota({earlier + 1}, 0), own);
  if (seen > 1) {
    // With too few candidates it takes blocks outside the range, where they do no harm.
    const Tensor block = Iota({earlier}, 0);
    const Tensor candidate = Less(Less(block, per_head(keys.first / step)), Less(block, own));
    const Tensor gates = Select(candidate, ScoreBlocks(pass, q, memory, earlier), AttentionOp::kMasked);
    const Tensor best = TopK(gates, seen - 1).indices;
    chosen = chosen + Cast(ScatterAlong(Full({kF32, best.shape()}, 1), best, earlier + 1), kI32);
  }
  return {keys.first, keys.end, chosen, size};
}

}  // namespace weft
