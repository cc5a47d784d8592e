#include "weft/graph/ops/paged_attention.h"

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/source.h"

namespace weft {

Types PagedAttentionOp::Infer(const Tensors& inputs) const {
  const Tensor& q = inputs[kQueries];
  const Tensor& k = inputs[kKeys];
  const bool plain = coding == PageCoding::kPlain;
  const int64_t fields = plain ? 1 : 32 / CodeBits(coding);
  Require(q.rank() == 4 && k.rank() == 5 && IsFloat(q.dtype()) && IsFloat(k.dtype()) == plain && q.size(0) == 1 &&
              q.size(2) % k.size(2) == 0 && (q.size(3) + fields - 1) / fields == k.size(3),
          "queries {} do not go with pages {}", q, k);
  const auto expect = [&](Input input, const Type& type) {
    Require(inputs.at(input).type().Matches(type), "input {} is {}, not {}", static_cast<int>(input), inputs[input],
            type);
  };
  for (const Input input : {kFirst, kEnd, kSequences}) expect(input, {kI32, {1, q.size(1)}});
  expect(kTable, {kI32, {inputs[kTable].size(0), inputs[kTable].size(-1)}});
  expect(kLayer, {kI32});
  expect(kValues, {k.dtype(), {k.size(0), k.size(1), k.size(2), k.size(4), k.size(3)}});
  if (plain) return {q.type()};
  for (const Input input : {kKeyScales, kValueScales}) {
    expect(input, {kBF16, {k.size(0), k.size(1), k.size(2), 1, k.size(4)}});
  }
  return {q.type()};
}

Tensors PagedAttentionOp::Gather(const Tensors& inputs, const Tensor& start, int64_t count) const {
  const Tensor& q = inputs[kQueries];
  const Tensor& table = inputs[kTable];
  const int64_t tokens = q.size(1);
  const int64_t page_size = inputs[kKeys].size(4);
  const int64_t keys = count * page_size;
  const auto column = [&](Input input) { return Reshape(inputs[input], {tokens, 1}); };
  const Tensor entries = column(kSequences) * static_cast<double>(table.size(1)) + start + Iota({tokens, count}, 1);
  const Tensor pages = Squeeze(Take(Reshape(table, {table.count(), 1}), entries), 2);

  // As [tokens, keys, kv heads, width].
  const auto read = [&](Input input) {
    const Tensor& pool = inputs[input];
    const int64_t rows = pool.size(0) * pool.size(1);
    const Tensor taken =
        Take(Reshape(pool, {rows, pool.count() / rows}), pages * static_cast<double>(pool.size(1)) + inputs[kLayer]);
    const int along = input == kValues ? 3 : 4;
    const Tensor ordered = Transpose(Reshape(taken, {tokens, count, pool.size(2), pool.size(3), pool.size(4)}),
                                     {0, 1, along, 2, 7 - along});
    return Reshape(ordered, {tokens, keys, pool.size(2), ordered.size(4)});
  };
  const auto numbers = [&](Input input, Input scales) {
    return coding == PageCoding::kPlain ? Cast(read(input), kF32)
                                        : Decode(coding, {read(input), read(scales)}, q.size(3));
  };

  const Tensor first = column(kFirst) - start * static_cast<double>(page_size);
  const Tensor end = column(kEnd) - start * static_cast<double>(page_size);
  const Tensor key = Iota({tokens, keys}, 1);
  const Tensor seen = Reshape(Less(Less(key, first), Less(key, end)), {tokens, keys, 1, 1});
  // What another sequence left in a page may not be finite, and then a weight of zero would not hide it.
  return {Cast(Reshape(q, {tokens, 1, q.size(2), q.size(3)}), kF32), numbers(kKeys, kKeyScales),
          Select(seen, numbers(kValues, kValueScales), 0), first, end};
}

Tensors PagedAttentionOp::Define(const Tensors& inputs) const {
  const Tensor& q = inputs[kQueries];
  const Tensors gathered = Gather(inputs, Full({kI32, {q.size(1), 1}}, 0), inputs[kTable].size(1));
  return {Cast(Reshape(Emit<AttentionOp>(gathered, options), q.shape()), q.dtype())};
}

}  // namespace weft
