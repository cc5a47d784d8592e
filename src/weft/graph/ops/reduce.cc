#include "weft/graph/ops/reduce.h"

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"

namespace weft {

Types ReduceOp::Infer(const Tensors& inputs) const {
  Type type = inputs[0].type();
  if (reduction == Reduction::kRunningMax) {
    Require(type.dtype == kI32, "a running maximum takes integers, not {}", type);
  } else if (!IsRunning(reduction)) {
    type.shape[axis] = 1;
    if (!type.axes.empty()) type.axes[axis] = {};
  }
  return {type};
}

Tensors ReduceOp::Vjp(const Backward& b) const {
  const Tensor& x = b.inputs[0];
  if (reduction == Reduction::kSum) return {Broadcast(b.cotangent, x.shape())};
  if (IsRunning(reduction)) {
    const bool forwards = reduction == Reduction::kRunningSum;
    return {Emit<ReduceOp>({b.cotangent}, forwards ? Reduction::kRemainingSum : Reduction::kRunningSum, axis)};
  }
  const Tensor largest = Cast(Equal(x, b.output), x.dtype());
  return {largest * (b.cotangent / Sum(largest, axis))};
}

Tensors SumSquaresOp::Define(const Tensors& inputs) const {
  const Tensor x = Cast(inputs[0], kF32);
  return {SumAll(x * x)};
}

Tensor Sum(const Tensor& x, int axis) { return Emit<ReduceOp>({x}, Reduction::kSum, x.Dimension(axis)); }
Tensor Mean(const Tensor& x, int axis) { return Sum(x, axis) / static_cast<double>(x.size(axis)); }
Tensor MaxOver(const Tensor& x, int axis) { return Emit<ReduceOp>({x}, Reduction::kMax, x.Dimension(axis)); }
Tensor RunningMax(const Tensor& x, int axis) { return Emit<ReduceOp>({x}, Reduction::kRunningMax, x.Dimension(axis)); }
Tensor CumSum(const Tensor& x, int axis) { return Emit<ReduceOp>({x}, Reduction::kRunningSum, x.Dimension(axis)); }

// Axis by axis, as flattening would undo a sharding.
Tensor SumAll(const Tensor& x) {
  Tensor sum = x;
  for (int axis = x.rank() - 1; axis >= 0; --axis) sum = Sum(sum, axis);
  return Reshape(sum, {});
}

Tensor SumSquares(const Tensor& x) { return Emit<SumSquaresOp>({x}); }

}  // namespace weft
