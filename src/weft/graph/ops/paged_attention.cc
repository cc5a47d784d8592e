#include "weft/graph/ops/paged_attention.h"

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/source.h"

namespace weft {
namespace {

using enum PagedAttentionOp::Input;
using Input = PagedAttentionOp::Input;

void Expect(const Tensors& inputs, size_t input, const Type& type) {
  Require(inputs.at(input).type().Matches(type), "input {} is {}, not {}", input, inputs[input], type);
}

// Checks all but the values, and returns how many positions a sequence has.
int64_t CheckKeys(const Tensors& inputs, PageCoding coding) {
  const Tensor& q = inputs[kQueries];
  const Tensor& k = inputs[kKeys];
  const bool plain = coding == PageCoding::kPlain;
  const int64_t fields = plain ? 1 : 32 / CodeBits(coding);
  Require(q.rank() == 4 && k.rank() == 5 && IsFloat(q.dtype()) && IsFloat(k.dtype()) == plain && q.size(0) == 1 &&
              q.size(2) % k.size(2) == 0 && (q.size(3) + fields - 1) / fields == k.size(3),
          "queries {} do not go with pages {}", q, k);
  for (const Input input : {kFirst, kEnd, kSequences}) Expect(inputs, input, {kI32, {1, q.size(1)}});
  Expect(inputs, kTable, {kI32, {inputs[kTable].size(0), inputs[kTable].size(-1)}});
  Expect(inputs, kLayer, {kI32});
  for (const Input input : {kKeyScales, kValueScales}) {
    if (!plain) Expect(inputs, input, {kBF16, {k.size(0), k.size(1), k.size(2), 1, k.size(4)}});
  }
  return inputs[kTable].size(1) * k.size(4);
}

// For each token, `count` of its pages from column `start` on. A token is a row of the batch.
class Stretch {
 public:
  Stretch(const Tensors& inputs, PageCoding coding, const Tensor& start, int64_t count)
      : inputs_(inputs),
        coding_(coding),
        tokens_(inputs[kQueries].size(1)),
        count_(count),
        keys_(count * inputs[kKeys].size(4)),
        base_(start * static_cast<double>(inputs[kKeys].size(4))) {
    const Tensor& table = inputs[kTable];
    const Tensor entries = Column(kSequences) * static_cast<double>(table.size(1)) + start + Iota({tokens_, count}, 1);
    pages_ = Squeeze(Take(Reshape(table, {table.count(), 1}), entries), 2);
  }

  Tensor Queries() const { return Cast(ByToken(inputs_[kQueries]), kF32); }
  Tensor Keys() const { return Numbers(kKeys, kKeyScales); }
  Tensor Values() const { return Numbers(kValues, kValueScales); }
  Tensor Bound(Input input) const { return Column(input) - base_; }

  // [tokens, keys]
  Tensor Seen() const {
    const Tensor key = Iota({tokens_, keys_}, 1);
    return Less(Less(key, Bound(kFirst)), Less(key, Bound(kEnd)));
  }

  Tensor Chosen(int64_t block) const {
    return ChosenKeys({Column(kFirst), Column(kEnd), ByToken(inputs_.back()), block},
                      ExpandDims(Iota({tokens_, keys_}, 1) + base_, 1));
  }

 private:
  Tensor Column(Input input) const { return Reshape(inputs_[input], {tokens_, 1}); }
  Tensor ByToken(const Tensor& x) const { return Reshape(x, {tokens_, 1, x.size(2), x.size(3)}); }

  // As [tokens, keys, kv heads, width].
  Tensor Read(Input input) const {
    const Tensor& pool = inputs_[input];
    const int64_t rows = pool.size(0) * pool.size(1);
    const Tensor taken =
        Take(Reshape(pool, {rows, pool.count() / rows}), pages_ * static_cast<double>(pool.size(1)) + inputs_[kLayer]);
    const int along = input == kValues ? 3 : 4;
    const Tensor ordered = Transpose(Reshape(taken, {tokens_, count_, pool.size(2), pool.size(3), pool.size(4)}),
                                     {0, 1, along, 2, 7 - along});
    return Reshape(ordered, {tokens_, keys_, pool.size(2), ordered.size(4)});
  }

  Tensor Numbers(Input input, Input scales) const {
    return coding_ == PageCoding::kPlain ? Cast(Read(input), kF32)
                                         : Decode(coding_, {Read(input), Read(scales)}, inputs_[kQueries].size(3));
  }

  const Tensors& inputs_;
  PageCoding coding_;
  int64_t tokens_, count_, keys_;
  Tensor base_;  // The position of the first key.
  Tensor pages_;
};

}  // namespace

Types PagedAttentionOp::Infer(const Tensors& inputs) const {
  const Tensor& q = inputs[kQueries];
  const Tensor& k = inputs[kKeys];
  const int64_t positions = CheckKeys(inputs, coding);
  if (!keys_are_values) Expect(inputs, kValues, {k.dtype(), {k.size(0), k.size(1), k.size(2), k.size(4), k.size(3)}});
  if (options.block > 0) {
    const int64_t heads = inputs.back().size(2) == 1 ? 1 : q.size(2);
    Expect(inputs, inputs.size() - 1, {kI32, {1, q.size(1), heads, (positions - 1) / options.block + 1}});
  }
  return {q.type(), {kF32, {1, q.size(1), q.size(2)}}};
}

Tensors PagedAttentionOp::Gather(const Tensors& inputs, const Tensor& start, int64_t count) const {
  const Stretch stretch(inputs, coding, start, count);
  // What another sequence left in a page may not be finite, and then a weight of zero would not hide it.
  const Tensor keys = stretch.Keys();
  const Tensor values =
      Select(ExpandDims(ExpandDims(stretch.Seen(), 2), 3), keys_are_values ? keys : stretch.Values(), 0);
  Tensors gathered{stretch.Queries(), keys, values, stretch.Bound(kFirst), stretch.Bound(kEnd)};
  if (options.block > 0) gathered.push_back(stretch.Chosen(options.block));
  return gathered;
}

AttentionOptions PagedAttentionOp::GatheredOptions() const {
  return {.scale = options.scale, .soft_cap = options.soft_cap, .block = options.block > 0 ? 1 : 0};
}

Tensors PagedAttentionOp::Define(const Tensors& inputs) const {
  const Tensor& q = inputs[kQueries];
  const Tensors gathered = Gather(inputs, Full({kI32, {q.size(1), 1}}, 0), inputs[kTable].size(1));
  const Tensor context = Emit<AttentionOp>(gathered, GatheredOptions());
  return {Cast(Reshape(context, q.shape()), q.dtype()), Reshape(context.Sibling(1), {1, q.size(1), q.size(2)})};
}

Types PagedScoresOp::Infer(const Tensors& inputs) const {
  const int64_t positions = CheckKeys(inputs, coding);
  return {{kF32, {1, inputs[kQueries].size(1), inputs[kQueries].size(2), positions}}};
}

Tensor PagedScoresOp::Part(const Tensors& inputs, const Tensor& start, int64_t count,
                           decltype(&AllScores) multiply) const {
  const Stretch stretch(inputs, coding, start, count);
  const Tensor scores = Squeeze(multiply(stretch.Queries(), stretch.Keys()), 1);
  return ExpandDims(Select(ExpandDims(stretch.Seen(), 1), scores, 0), 0);
}

Tensors PagedScoresOp::Define(const Tensors& inputs) const {
  return {Part(inputs, Full({kI32}, 0), inputs[kTable].size(1), AllScores)};
}

}  // namespace weft
