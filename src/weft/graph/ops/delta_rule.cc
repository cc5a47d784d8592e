#include "weft/graph/ops/delta_rule.h"

#include <algorithm>

#include "weft/graph/autodiff.h"
#include "weft/graph/ops/einsum.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/source.h"
#include "weft/graph/scan.h"

namespace weft {
namespace {

// Matrices are [batch, heads, rows, columns] here.
Tensor Times(const Tensor& a, const Tensor& b) { return Einsum("bhij,bhjk->bhik", a, b); }
Tensor TimesTransposed(const Tensor& a, const Tensor& b) { return Einsum("bhij,bhkj->bhik", a, b); }
Tensor TransposedTimes(const Tensor& a, const Tensor& b) { return Einsum("bhji,bhjk->bhik", a, b); }

Tensor BelowDiagonal(int64_t size) { return Less(Iota({size, size}, 1), Iota({size, size}, 0)); }

// The inverse of 1 plus what lies below a matrix's diagonal, from the inverses of ever larger diagonal blocks. A power
// series would cancel badly where keys repeat.
struct TriangularInverseOp final : Op {
  std::string_view Name() const override { return "triangular_inverse"; }
  Types Infer(const Tensors& inputs) const override { return {inputs[0].type()}; }

  Tensors Define(const Tensors& inputs) const override {
    const int64_t size = inputs[0].size(-1);
    const Tensor row = Iota({size, size}, 0);
    const Tensor column = Iota({size, size}, 1);
    const auto joining = [&](double block) {
      return Select(Equal(row / (2 * block), column / (2 * block)) * Less(column / block, row / block), inputs[0], 0);
    };
    Tensor inverse = Cast(Equal(row, column), kF32) - joining(1);
    for (int64_t block = 2; block < size; block *= 2) {
      inverse = inverse - Times(inverse, Times(joining(static_cast<double>(block)), inverse));
    }
    return {inverse};
  }

  Tensors Vjp(const Backward& b) const override {
    const Tensor whole = TransposedTimes(b.output, TimesTransposed(b.cotangent, b.output));
    return {Select(BelowDiagonal(whole.size(-1)), -whole, 0)};
  }
};

Tensor ForEachValueHead(const Tensor& x, int64_t heads) {
  const Tensor repeated = Broadcast(ExpandDims(x, 2), {x.size(0), x.size(1), heads / x.size(1), x.size(2), x.size(3)});
  return Reshape(repeated, {x.size(0), heads, x.size(2), x.size(3)});
}

// From [batch, length, heads] or [batch, length, heads, size] to float32 [chunks, batch, heads, chunk, size].
Tensor InChunks(const Tensor& input, int64_t chunk) {
  Tensor x = Cast(input.rank() == 3 ? ExpandDims(input, 3) : input, kF32);
  const int64_t missing = (chunk - x.size(1) % chunk) % chunk;
  if (missing > 0) x = Concat({x, Full({kF32, {x.size(0), missing, x.size(2), x.size(3)}}, 0)}, 1);
  return Transpose(Reshape(x, {x.size(0), x.size(1) / chunk, chunk, x.size(2), x.size(3)}), {1, 0, 3, 2, 4});
}

Tensor Row(const Tensor& x, int64_t row) { return Slice(x, 2, row, row + 1); }
Tensor Turned(const Tensor& line) { return Reshape(line, {line.size(0), line.size(1), line.size(3), line.size(2)}); }

// What is left, at each token of a chunk, of the state before the chunk and of each token's update.
struct Remains {
  // Each span of decays is summed by itself: differences of a running sum would round badly.
  explicit Remains(const Tensor& decay) {
    const Tensor below = BelowDiagonal(decay.size(2));
    const Tensor later = Transpose(below, {1, 0});
    const Tensor so_far = Select(later, 0, Turned(decay));
    of_state = Exp(Sum(so_far, 3));
    of_updates = Select(later, 0, Exp(Einsum("bhim,mj->bhij", so_far, Cast(below, kF32))));
  }

  // The state after the chunk.
  Tensor Last(const Tensor& state, const Tensor& k, const Tensor& u) const {
    const int64_t last = k.size(2) - 1;
    return Row(of_state, last) * state + TransposedTimes(k * Turned(Row(of_updates, last)), u);
  }

  Tensor of_state, of_updates;
};

void CheckOperands(const Tensors& inputs) {
  const Tensor& q = inputs[0];
  const Tensor& v = inputs[2];
  Require(q.rank() == 4 && v.rank() == 4 && inputs[1].shape() == q.shape() && v.size(0) == q.size(0) &&
              v.size(1) == q.size(1) && v.size(2) % q.size(2) == 0,
          "queries {}, keys {} and values {} do not go together", q, inputs[1], v);
  const Shape each{v.size(0), v.size(1), v.size(2)};
  Require(inputs[3].shape() == each && inputs[4].shape() == each, "decays {} and rates {} do not go with values {}",
          inputs[3], inputs[4], v);
}

}  // namespace

Types DeltaRuleOp::Infer(const Tensors& inputs) const {
  CheckOperands(inputs);
  return {inputs[2].type()};
}

Tensors DeltaRuleOp::Define(const Tensors& inputs) const {
  const Tensor& values = inputs[2];
  const int64_t heads = values.size(2);
  const int64_t chunk = std::min(kChunk, values.size(1));
  Tensors stacks;
  for (const Tensor& input : inputs) stacks.push_back(InChunks(input, chunk));
  const Tensor zeros = Full({kF32, {values.size(0), heads, inputs[0].size(3), values.size(3)}}, 0);

  ScanBuilder scan(stacks[0].size(0));
  const Tensor state = scan.Carry(zeros);
  const Tensor q = ForEachValueHead(scan.Slice(stacks[0]), heads);
  const Tensor k = ForEachValueHead(scan.Slice(stacks[1]), heads);
  const Tensor v = scan.Slice(stacks[2]);
  const Remains remains(scan.Slice(stacks[3]));
  const Tensor rate = scan.Slice(stacks[4]);

  // Each update depends on the chunk's earlier ones, so together they solve a triangular system.
  const Tensor inverse = Emit<TriangularInverseOp>({rate * TimesTransposed(k, k) * remains.of_updates});
  const Tensor u = Times(inverse, rate * (v - remains.of_state * Times(k, state)));
  const Tensor output = remains.of_state * Times(q, state) + Times(TimesTransposed(q, k) * remains.of_updates, u);
  const Tensor outputs = Transpose(scan.Finish({remains.Last(state, k, u)}, {output})[1], {1, 0, 3, 2, 4});

  const Tensor rows = Reshape(outputs, {values.size(0), outputs.size(1) * chunk, heads, values.size(3)});
  return {Cast(Slice(rows, 1, 0, values.size(1)), values.dtype())};
}

Tensors DeltaRuleOp::Vjp(const Backward& b) const { return ApplyGradient(*this, b.inputs, {b.cotangent}); }

Types PagedDeltaRuleOp::Infer(const Tensors& inputs) const {
  CheckOperands(inputs);
  const Tensor& v = inputs[2];
  const Tensor& pool = inputs[6];
  const bool wide = std::all_of(inputs.begin(), inputs.begin() + 5, [](const Tensor& x) { return x.dtype() == kF32; });
  Require(wide && v.size(0) == 1 && inputs[0].size(3) == page.key_size && v.size(3) == page.value_size &&
              inputs[5].type().Matches({kI32, {v.size(1), 4}}) &&
              pool.type().Matches({kF32, {pool.size(0), pool.size(1), v.size(2), page.size()}}),
          "places {} and pages {} do not go with values {}", inputs[5], pool, v);
  return {v.type(), pool.type()};
}

Tensors PagedDeltaRuleOp::Define(const Tensors& inputs) const {
  const int64_t heads = inputs[2].size(2);
  Tensors stacks;
  for (int i = 0; i < 5; ++i) stacks.push_back(InChunks(inputs[i], 1));

  ScanBuilder scan(stacks[0].size(0));
  const Tensor pool = scan.Carry(inputs[6]);
  const Tensor q = ForEachValueHead(scan.Slice(stacks[0]), heads);
  const Tensor k = ForEachValueHead(scan.Slice(stacks[1]), heads);
  const Tensor v = scan.Slice(stacks[2]);
  const Tensor decay = scan.Slice(stacks[3]);
  const Tensor rate = scan.Slice(stacks[4]);
  const Tensor places = scan.Slice(inputs[5]);
  const auto place = [&](int64_t i) { return Reshape(Slice(places, 0, i, i + 1), {}); };
  const auto read = [&](const Tensor& number, int64_t start, int64_t rows, int64_t columns) {
    const Tensors corner{number, place(2), {}, Full({kI32}, static_cast<double>(start))};
    return Reshape(DynamicSlice(pool, corner, {1, 1, heads, rows * columns}), {1, heads, rows, columns});
  };

  // The page as a chunk that ends with this token. What follows it may be anything, and becomes zeros.
  const Tensor offsets = Iota({page.tokens, 1}, 0);
  const auto ending_with = [&](const Operand& own, int64_t start, int64_t columns) {
    const Tensor earlier = Select(Less(offsets, place(3)), read(place(1), start, page.tokens, columns), 0);
    return Select(Equal(offsets, place(3)), own, earlier);
  };
  const Tensor state = Select(Less(place(0), 0), 0, read(place(0), 0, page.key_size, page.value_size));
  const Tensor keys = ending_with(k, page.keys(), page.key_size);
  const Tensor decays = ending_with(decay, page.decays(), 1);
  const Tensor decayed = Remains(decays).Last(state, keys, ending_with(0, page.updates(), page.value_size));
  const Tensor u = rate * (v - Times(k, decayed));
  const Tensor next = decayed + TransposedTimes(k, u);

  const Tensor full = Equal(place(3), static_cast<double>(page.tokens - 1));
  Tensors parts{Select(full, next, 0), keys, ending_with(u, page.updates(), page.value_size), decays};
  for (Tensor& part : parts) part = Reshape(part, {1, heads, part.count() / heads});
  const Tensor output = Select(Less(place(1), 0), 0, Times(q, next));
  const Tensors results =
      scan.Finish({Put(pool, {0, 1}, Reshape(Slice(places, 0, 1, 3), {1, 2}), Concat(parts, 2))}, {output});
  return {Reshape(results[1], inputs[2].shape()), results[0]};
}

}  // namespace weft
