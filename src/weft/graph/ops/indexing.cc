#include "weft/graph/ops/indexing.h"

#include <algorithm>

#include "weft/graph/ops/source.h"

namespace weft {
namespace {

Type RowsOf(const Tensor& table, const Tensor& ids) {
  Require(table.rank() == 2 && ids.dtype() == kI32, "expected a matrix and integer ids, got {} and {}", table, ids);
  Type type{table.dtype(), ids.shape()};
  type.shape.push_back(table.size(1));
  return type;
}

void CheckBox(const Type& whole, const Type& part, std::span<const Tensor> starts) {
  Require(part.dtype == whole.dtype && std::ranges::equal(part.shape, whole.shape, std::less_equal()),
          "{} does not fit into {}", part, whole);
  Require(std::ssize(starts) == whole.rank(), "{} starts given for {}", starts.size(), whole);
  for (const Tensor& start : starts) {
    Require(start.type().Matches({kI32}), "the start must be an integer scalar, not {}", start);
  }
}

Tensors WithStarts(Tensors inputs, const Tensors& starts) {
  const Tensor zero = Full({kI32}, 0);
  for (const Tensor& start : starts) inputs.push_back(start ? start : zero);
  return inputs;
}

Tensors StartsAlong(const Tensor& x, const Tensor& start, int axis) {
  Tensors starts(x.rank());
  starts[x.Dimension(axis)] = start;
  return starts;
}

}  // namespace

Types TakeOp::Infer(const Tensors& inputs) const { return {RowsOf(inputs[0], inputs[1])}; }

Tensors TakeOp::Vjp(const Backward& b) const {
  return {ScatterAdd(Full(b.inputs[0].type(), 0), b.inputs[1], b.cotangent)};
}

Types ScatterAddOp::Infer(const Tensors& inputs) const {
  const Type rows = RowsOf(inputs[0], inputs[1]);
  Require(IsFloat(rows.dtype) && inputs[2].type().Matches(rows), "expected floating-point rows of {}, got {}", rows,
          inputs[2]);
  return {inputs[0].type()};
}

Tensors ScatterAddOp::Vjp(const Backward& b) const { return {b.cotangent, Tensor(), Take(b.cotangent, b.inputs[1])}; }

Types PutOp::Infer(const Tensors& inputs) const {
  const Tensor& whole = inputs[0];
  Type parts{whole.dtype(), {inputs[1].size(0)}};
  for (int d = 0; d < whole.rank(); ++d) {
    if (std::ranges::count(axes, d) == 0) parts.shape.push_back(whole.size(d));
  }
  Require(inputs[1].type().Matches({kI32, {parts.shape[0], std::ssize(axes)}}) && parts.rank() > 1 &&
              inputs[2].type().Matches(parts),
          "parts {} cannot be put at places {} of {}", inputs[2], inputs[1], whole);
  return {whole.type()};
}

Types DynamicSliceOp::Infer(const Tensors& inputs) const {
  const Type part{inputs[0].dtype(), shape, inputs[0].type().axes};
  CheckBox(inputs[0].type(), part, std::span(inputs).subspan(1));
  return {part};
}

Types UpdateSliceOp::Infer(const Tensors& inputs) const {
  CheckBox(inputs[0].type(), inputs[1].type(), std::span(inputs).subspan(2));
  return {inputs[0].type()};
}

Tensor Take(const Tensor& table, const Tensor& ids) { return Emit<TakeOp>({table, ids}); }

Tensor ScatterAdd(const Tensor& table, const Tensor& ids, const Tensor& rows) {
  return Emit<ScatterAddOp>({table, ids, rows});
}

Tensor Put(const Tensor& whole, Shape axes, const Tensor& places, const Tensor& parts) {
  return Emit<PutOp>({whole, places, parts}, std::move(axes));
}

Tensor DynamicSlice(const Tensor& x, const Tensors& starts, Shape shape) {
  return shape == x.shape() ? x : Emit<DynamicSliceOp>(WithStarts({x}, starts), std::move(shape));
}

Tensor UpdateSlice(const Tensor& base, const Tensor& part, const Tensors& starts) {
  return part.type().Matches(base.type()) ? part : Emit<UpdateSliceOp>(WithStarts({base, part}, starts));
}

Tensor DynamicSlice(const Tensor& x, const Tensor& start, int64_t size, int axis) {
  Shape shape = x.shape();
  shape[x.Dimension(axis)] = size;
  return DynamicSlice(x, StartsAlong(x, start, axis), std::move(shape));
}

Tensor UpdateSlice(const Tensor& base, const Tensor& part, const Tensor& start, int axis) {
  return UpdateSlice(base, part, StartsAlong(base, start, axis));
}

}  // namespace weft
