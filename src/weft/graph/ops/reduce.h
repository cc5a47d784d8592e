#pragma once

#include "weft/graph/op.h"

namespace weft {

enum class Reduction : uint8_t { kSum, kMax, kRunningMax, kRunningSum, kRemainingSum };

constexpr bool IsRunning(Reduction reduction) { return reduction >= Reduction::kRunningMax; }

struct ReduceOp final : Op {
  ReduceOp(Reduction reduction, int axis) : reduction(reduction), axis(axis) {}
  std::string_view Name() const override { return "reduce"; }
  Types Infer(const Tensors& inputs) const override;
  Tensors Vjp(const Backward& b) const override;
  Reduction reduction;
  int axis;
};

struct SumSquaresOp final : Op {
  std::string_view Name() const override { return "sum_squares"; }
  Types Infer(const Tensors& /*inputs*/) const override { return {{kF32}}; }
  Tensors Define(const Tensors& inputs) const override;
};

// These keep the axis, with size 1.
Tensor Sum(const Tensor& x, int axis);
Tensor Mean(const Tensor& x, int axis);
Tensor MaxOver(const Tensor& x, int axis);

// For each integer, the largest up to it along the axis.
Tensor RunningMax(const Tensor& x, int axis);

// For each element, the sum of it and those before it along the axis.
Tensor CumSum(const Tensor& x, int axis);

// These give scalars, the second in float32.
Tensor SumAll(const Tensor& x);
Tensor SumSquares(const Tensor& x);

}  // namespace weft
