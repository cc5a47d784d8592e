#include "weft/graph/ops/ranking.h"

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/source.h"

namespace weft {
namespace {

Type WithLast(Type type, int64_t size) {
  type.shape.back() = size;
  if (!type.axes.empty()) type.axes.back() = {};
  return type;
}

// The indices into all rows of `size`, laid end to end.
Tensor Flattened(const Tensor& indices, int64_t size) {
  const Shape rows{indices.count() / indices.size(-1), indices.size(-1)};
  Require(rows[0] * size <= INT32_MAX, "{} rows of {} are too many to index", rows[0], size);
  const auto width = static_cast<double>(size);
  return Iota(rows, 0) * width + Min(Max(Reshape(indices, rows), 0), width - 1);
}

}  // namespace

Types TopIndicesOp::Infer(const Tensors& inputs) const {
  Require(count >= 1 && count <= inputs[0].size(-1), "a row of {} does not have {} largest", inputs[0], count);
  return {WithLast(inputs[0].type().As(kI32), count)};
}

Types TakeAlongOp::Infer(const Tensors& inputs) const {
  const Type taken = WithLast(inputs[0].type(), inputs[1].size(-1));
  Require(inputs[1].type().Matches(taken.As(kI32)), "{} cannot index the rows of {}", inputs[1], inputs[0]);
  return {taken};
}

Tensors TakeAlongOp::Define(const Tensors& inputs) const {
  const Tensor& x = inputs[0];
  return {Reshape(Take(Reshape(x, {x.count(), 1}), Flattened(inputs[1], x.size(-1))), inputs[1].shape())};
}

Tensors TakeAlongOp::Vjp(const Backward& b) const {
  return {ScatterAlong(b.cotangent, b.inputs[1], b.inputs[0].size(-1))};
}

Types ScatterAlongOp::Infer(const Tensors& inputs) const {
  Require(IsFloat(inputs[0].dtype()) && inputs[1].type().Matches(inputs[0].type().As(kI32)),
          "expected floating-point values with an index each, got {} and {}", inputs[0], inputs[1]);
  return {WithLast(inputs[0].type(), size)};
}

Tensors ScatterAlongOp::Define(const Tensors& inputs) const {
  const Type whole = WithLast(inputs[0].type(), size);
  const Tensor places = Flattened(inputs[1], size);
  const Tensor values = ExpandDims(Reshape(inputs[0], places.shape()), -1);
  return {Reshape(ScatterAdd(Full({whole.dtype, {whole.count(), 1}}, 0), places, values), whole.shape)};
}

Tensors ScatterAlongOp::Vjp(const Backward& b) const { return {TakeAlong(b.cotangent, b.inputs[1])}; }

Top TopK(const Tensor& x, int64_t k) {
  const Tensor indices = Emit<TopIndicesOp>({x}, k);
  return {TakeAlong(x, indices), indices};
}

Tensor TakeAlong(const Tensor& x, const Tensor& indices) { return Emit<TakeAlongOp>({x, indices}); }

Tensor ScatterAlong(const Tensor& values, const Tensor& indices, int64_t size) {
  return Emit<ScatterAlongOp>({values, indices}, size);
}

Tensor OneHot(const Tensor& ids, int64_t size) { return Equal(ExpandDims(ids, -1), Iota({size}, 0)); }

}  // namespace weft
