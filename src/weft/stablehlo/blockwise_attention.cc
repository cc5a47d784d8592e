// Letters: b is the batch, k a kv head, g a query head that reads it, t a query, s a key and d a feature.

#include "weft/stablehlo/blockwise_attention.h"

#include <algorithm>

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/source.h"
#include "weft/stablehlo/instruction.h"
#include "weft/stablehlo/loop.h"

namespace weft::stablehlo {
namespace {

// The fewest equal blocks that cover axis 1 of a tensor.
struct Blocks {
  Blocks(const Tensor& x, int64_t most)
      : length(x.size(1)), count((length + most - 1) / most), size((length + count - 1) / count) {}
  int64_t length, count, size;
};

// One of them. Padding would copy a whole cache, so the last starts early instead, and repeats some places.
struct Block {
  Block(const Blocks& blocks, const Tensor& index)
      : size(blocks.size),
        fresh(index * static_cast<double>(size)),
        start(blocks.count * size == blocks.length ? fresh : Min(fresh, static_cast<double>(blocks.length - size))) {}

  Tensor Places() const { return Iota({size}, 0) + start; }
  Tensor Of(const Tensor& x) const { return DynamicSlice(x, start, size, 1); }
  Tensor Into(const Tensor& whole, const Tensor& part) const { return UpdateSlice(whole, part, start, 1); }

  int64_t size;
  Tensor fresh;  // The first place that no earlier block has.
  Tensor start;
};

Tensor Largest(const Tensor& x) { return Reshape(MaxOver(Reshape(x, {x.count()}), 0), {}); }

// What a block of queries and a block of keys make together.
struct Tile {
  Block keys;
  Tensor k, v;          // bskd
  Tensor scores, seen;  // bkgts
};

// A block of queries, with their ranges.
class Queries {
 public:
  Queries(const AttentionOptions& options, const Tensors& inputs, const Block& block, const Blocks& keys)
      : options_(options), block_(block), keys_(keys), k_(inputs[1]), v_(inputs[2]), q_(Of(inputs[0])) {
    const Shape column{q_.size(0), 1, 1, block.size, 1};
    const Tensor end = Min(block.Of(inputs[4]), static_cast<double>(keys.length));
    first_ = Reshape(Max(block.Of(inputs[3]), 0), column);
    end_ = Reshape(Select(Less(block.Places(), block.fresh), 0, end), column);  // A repeated query sees nothing.
    if (options.block > 0) range_ = {block.Of(inputs[3]), {}, block.Of(inputs.back()), options.block};
  }

  const Tensor& q() const { return q_; }

  // These queries' part of [b, t, heads, d], as bkgtd, and back.
  Tensor Of(const Tensor& x) const {
    const Shape shape{x.size(0), block_.size, k_.size(2), x.size(2) / k_.size(2), x.size(3)};
    return Transpose(Reshape(block_.Of(x), shape), {0, 2, 3, 1, 4});
  }
  Tensor Into(const Tensor& whole, const Tensor& part) const {
    const Shape shape{whole.size(0), block_.size, whole.size(2), whole.size(3)};
    return block_.Into(whole, Reshape(Transpose(Cast(part, whole.dtype()), {0, 3, 1, 2, 4}), shape));
  }

  // The carries after a step for each block of keys that some query sees.
  Tensors OverKeys(const Tensors& initials, const std::function<Tensors(const Tile&, const Tensors&)>& step) const {
    const LoopBody body = [&](const Tensor& index, const Tensors& carries) {
      return step(TileOf({keys_, index}), carries);
    };
    if (keys_.count == 1) return Repeat(1, initials, body);
    const auto size = static_cast<double>(keys_.size);
    const Tensor sees = Less(first_, end_);
    const Tensor lowest = -Largest(-Select(sees, first_, static_cast<double>(keys_.length)));
    return Loop(lowest / size, (Largest(Select(sees, end_, 0)) + (size - 1)) / size, initials, body);
  }

 private:
  Tile TileOf(const Block& keys) const {
    const Tensor places = keys.Places();
    const Tensor k = keys.Of(k_);
    const Tensor in_range = Less(Less(places, Max(first_, keys.fresh)), Less(places, end_));
    return {keys, k, keys.Of(v_),
            SoftCap(options_.scale * Product("bkgtd", "bskd", "bkgts", q_, k, kF32), options_.soft_cap),
            range_.block > 0 ? in_range * Chosen(places) : in_range};
  }

  Tensor Chosen(const Tensor& places) const {
    const Tensor chosen = Transpose(ChosenKeys(range_, places), {0, 2, 1, 3});
    const int64_t kv_heads = chosen.size(1) == 1 ? 1 : k_.size(2);
    return Reshape(chosen, {chosen.size(0), kv_heads, chosen.size(1) / kv_heads, block_.size, places.count()});
  }

  AttentionOptions options_;
  Block block_;
  Blocks keys_;
  Tensor k_, v_, q_, first_, end_;
  KeyRange range_;  // Only if the queries choose.
};

// The carries after a step for each block of queries. The last comes first, so that what it writes for the queries
// that it repeats is overwritten.
Tensors OverQueries(const AttentionOptions& options, const Tensors& inputs, int64_t block, const Tensors& initials,
                    const std::function<Tensors(const Queries&, const Tensors&)>& step) {
  const Blocks queries(inputs[0], block);
  return Repeat(queries.count, initials, [&](const Tensor& done, const Tensors& carries) {
    return step({options, inputs, {queries, static_cast<double>(queries.count - 1) - done}, {inputs[1], block}},
                carries);
  });
}

// In float32, with that many features.
Type Resized(const Tensor& x, int64_t size) {
  Type type{kF32, x.shape()};
  type.shape.back() = size;
  return type;
}

Type ColumnOf(const Tensor& x) { return Resized(x, 1); }

// The context and the log-sum-exp.
Tensors Attend(const Queries& queries, int64_t value_size) {
  const Tensor& q = queries.q();
  // Each query has its top score so far, and relative to that the sum of its weights and of its weighted values.
  const auto step = [&](const Tile& tile, const Tensors& so_far) -> Tensors {
    const Tensor top = Max(so_far[0], MaxOver(Select(tile.seen, tile.scores, AttentionOp::kMasked), -1));
    const Tensor weights = Select(tile.seen, Exp(tile.scores - top), 0);
    const Tensor decay = Exp(so_far[0] - top);
    return {top, decay * so_far[1] + Sum(weights, -1),
            decay * so_far[2] + Product("bkgts", "bskd", "bkgtd", Cast(weights, q.dtype()), tile.v, kF32)};
  };
  const Tensors last = queries.OverKeys(
      {Full(ColumnOf(q), AttentionOp::kMasked), Full(ColumnOf(q), 0), Full(Resized(q, value_size), 0)}, step);
  const Tensor total = Select(Equal(last[1], 0), 1, last[1]);
  return {last[2] / total, last[0] + Ln(total)};
}

int64_t PagesAtOnce(const Tensors& inputs) {
  constexpr int64_t kKeysAtOnce = 128;
  return std::clamp<int64_t>(kKeysAtOnce / inputs[PagedAttentionOp::kKeys].size(4), 1,
                             inputs[PagedAttentionOp::kTable].size(1));
}

}  // namespace

Tensors BlockwiseAttention(const AttentionOptions& options, const Tensors& inputs, int64_t block) {
  const Tensor& q = inputs[0];
  const int64_t value_size = inputs[2].size(3);
  const auto step = [&](const Queries& queries, const Tensors& wholes) -> Tensors {
    const Tensors parts = Attend(queries, value_size);
    return {queries.Into(wholes[0], parts[0]), queries.Into(wholes[1], parts[1])};
  };
  const Tensors outputs =
      OverQueries(options, inputs, block, {Full(Resized(q, value_size).As(q.dtype()), 0), Full(ColumnOf(q), 0)}, step);
  return {outputs[0], Squeeze(outputs[1], 3)};
}

Tensors BlockwisePagedAttention(const PagedAttentionOp& op, const Tensors& inputs) {
  const Tensor& q = inputs[PagedAttentionOp::kQueries];
  const int64_t page_size = inputs[PagedAttentionOp::kKeys].size(4);
  const int64_t count = PagesAtOnce(inputs);
  const auto keys = static_cast<double>(count * page_size);
  const Shape column{q.size(1), 1};
  const Tensor start = Max(Reshape(inputs[PagedAttentionOp::kFirst], column), 0) / static_cast<double>(page_size);
  const Tensor reach = Reshape(inputs[PagedAttentionOp::kEnd], column) - start * static_cast<double>(page_size);

  // The carries are the context so far, and the log of the sum of its weights.
  const auto step = [&](const Tensor& index, const Tensors& so_far) -> Tensors {
    const Tensors in = op.Gather(inputs, start + index * static_cast<double>(count), count);
    const Tensors part = BlockwiseAttention(op.GatheredOptions(), in, count * page_size);
    const Tensor added = ExpandDims(part[1], 3);
    const Tensor top = Max(so_far[1], added);
    const Tensor total = top + Ln(Exp(so_far[1] - top) + Exp(added - top));
    return {so_far[0] * Exp(so_far[1] - total) + part[0] * Exp(added - total), total};
  };
  const Tensor zeros = Full({kF32, {q.size(1), 1, q.size(2), q.size(3)}}, 0);
  const Tensors last = Loop(Full({kI32}, 0), (Largest(reach) + (keys - 1)) / keys,
                            {zeros, Full(ColumnOf(zeros), AttentionOp::kMasked)}, step);
  return {Cast(Reshape(last[0], q.shape()), q.dtype()), Reshape(last[1], {1, q.size(1), q.size(2)})};
}

Tensor BlockwisePagedScores(const PagedScoresOp& op, const Tensors& inputs) {
  const int64_t count = PagesAtOnce(inputs);
  const auto page_size = static_cast<double>(inputs[PagedAttentionOp::kKeys].size(4));
  const double keys = static_cast<double>(count) * page_size;
  const auto last_start = static_cast<double>(inputs[PagedAttentionOp::kTable].size(1) - count);
  const auto multiply = [](const Tensor& q, const Tensor& k) {
    const Tensor grouped = Reshape(q, {q.size(0), 1, k.size(2), q.size(2) / k.size(2), q.size(3)});
    return Reshape(Product("btkgd", "bskd", "btkgs", grouped, k, kF32), {q.size(0), 1, q.size(2), k.size(1)});
  };
  const auto step = [&](const Tensor& index, const Tensors& scores) -> Tensors {
    const Tensor start = Min(index * static_cast<double>(count), last_start);
    return {UpdateSlice(scores[0], op.Part(inputs, start, count, multiply), start * page_size, 3)};
  };
  return Loop(Full({kI32}, 0), (Largest(inputs[PagedAttentionOp::kEnd]) + (keys - 1)) / keys,
              {Full(op.Infer(inputs)[0], 0)}, step)[0];
}

Tensors BlockwiseAttentionGradient(const AttentionOptions& options, const Tensors& inputs, int64_t block) {
  const DType dtype = inputs[0].dtype();
  const Tensor means = Sum(Cast(inputs[5], kF32) * Cast(inputs[6], kF32), -1);
  const Tensor log_sums = ExpandDims(inputs[7], 3);

  // The carries of both loops are the gradients of queries, keys and values. The inner one has only its own queries.
  const auto outer = [&](const Queries& queries, const Tensors& wholes) -> Tensors {
    const Tensor cotangent = queries.Of(inputs[5]);
    const Tensor mean = queries.Of(means);
    const Tensor log_sum = queries.Of(log_sums);
    const auto inner = [&](const Tile& tile, const Tensors& sums) -> Tensors {
      const Tensor weights = Select(tile.seen, Exp(tile.scores - log_sum), 0);
      Tensor slope = options.scale * weights * (Product("bkgtd", "bskd", "bkgts", cotangent, tile.v, kF32) - mean);
      if (const float cap = options.soft_cap; cap != 0) slope = slope * (1 - tile.scores * tile.scores / (cap * cap));
      slope = Cast(slope, dtype);
      const auto add = [&](const Tensor& sum, const Tensor& square, const Tensor& rows) {
        return tile.keys.Into(sum, tile.keys.Of(sum) + Product("bkgts", "bkgtd", "bskd", square, rows, kF32));
      };
      return {sums[0] + Product("bkgts", "bskd", "bkgtd", slope, tile.k, kF32), add(sums[1], slope, queries.q()),
              add(sums[2], Cast(weights, dtype), cotangent)};
    };
    const Tensors sums = queries.OverKeys({Full({kF32, queries.q().shape()}, 0), wholes[1], wholes[2]}, inner);
    return {queries.Into(wholes[0], sums[0]), sums[1], sums[2]};
  };
  const auto zeros = [&](int input) { return Full({kF32, inputs[input].shape()}, 0); };
  const Tensors sums = OverQueries(options, inputs, block, {Full(inputs[0].type(), 0), zeros(1), zeros(2)}, outer);
  return {sums[0], Cast(sums[1], dtype), Cast(sums[2], dtype)};
}

}  // namespace weft::stablehlo
