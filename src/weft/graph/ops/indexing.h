#pragma once

#include "weft/graph/op.h"

// Ops whose indices are data. As in XLA, an index out of range is clamped: whoever reads ids checks them.
namespace weft {

struct TakeOp final : Op {
  std::string_view Name() const override { return "take"; }
  Types Infer(const Tensors& inputs) const override;
  Tensors Vjp(const Backward& b) const override;
};

struct ScatterAddOp final : Op {
  std::string_view Name() const override { return "scatter_add"; }
  Types Infer(const Tensors& inputs) const override;
  Tensors Vjp(const Backward& b) const override;
};

// Inputs: the whole, the places, the parts.
struct PutOp final : Op {
  explicit PutOp(Shape axes) : axes(std::move(axes)) {}
  std::string_view Name() const override { return "put"; }
  Types Infer(const Tensors& inputs) const override;
  Shape axes;
};

// Inputs: the whole, then a start for each dimension.
struct DynamicSliceOp final : Op {
  explicit DynamicSliceOp(Shape shape) : shape(std::move(shape)) {}
  std::string_view Name() const override { return "dynamic_slice"; }
  Types Infer(const Tensors& inputs) const override;
  Shape shape;
};

// Inputs: the whole, the part, then a start for each dimension.
struct UpdateSliceOp final : Op {
  std::string_view Name() const override { return "update_slice"; }
  Types Infer(const Tensors& inputs) const override;
};

// table[ids]: the rows of a matrix, in the shape of `ids`.
Tensor Take(const Tensor& table, const Tensor& ids);

// The table after table[ids] += rows, in the order of `ids`.
Tensor ScatterAdd(const Tensor& table, const Tensor& ids, const Tensor& rows);

// `whole` with each of `parts` written over it. Row i of `places` has the indices of part i along `axes`, which rise,
// and a part spans the other axes. A part whose place is out of range is dropped. It has no gradient.
Tensor Put(const Tensor& whole, Shape axes, const Tensor& places, const Tensor& parts);

// The box of that shape whose corner is `starts`, and `base` with `part` written over such a box. A start is an int32
// scalar, or an empty tensor for 0. Neither op has a gradient.
Tensor DynamicSlice(const Tensor& x, const Tensors& starts, Shape shape);
Tensor UpdateSlice(const Tensor& base, const Tensor& part, const Tensors& starts);

// The same along one axis.
Tensor DynamicSlice(const Tensor& x, const Tensor& start, int64_t size, int axis);
Tensor UpdateSlice(const Tensor& base, const Tensor& part, const Tensor& start, int axis);

}  // namespace weft
