#pragma once

#include "weft/graph/op.h"

namespace weft {

// x * sigmoid(linear * x + cubic * x^3), times a second input if there is one. SiLU and GELU's tanh form are both this.
struct SigmoidUnitOp final : Op {
  static constexpr int kInputs = 2;
  static constexpr int kDifferentiable = 2;
  SigmoidUnitOp(float linear, float cubic) : linear(linear), cubic(cubic) {}
  std::string_view Name() const override { return "gated_activation"; }
  Types Infer(const Tensors& inputs) const override;
  Tensors Define(const Tensors& inputs) const override;
  Tensors Vjp(const Backward& b) const override;
  float linear, cubic;
};

// By MaxText's name: silu, gelu (the tanh form), relu, sigmoid, tanh or linear. Or gelu_exact.
Tensor Activate(std::string_view name, const Tensor& x);

// Activate(name, gate) * value.
Tensor Gate(std::string_view name, const Tensor& gate, const Tensor& value);

// ln(1 + e^x)
Tensor Softplus(const Tensor& x);

}  // namespace weft
