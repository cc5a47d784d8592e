#include "weft/graph/ops/activation.h"

#include <cmath>
#include <numbers>

#include "weft/graph/autodiff.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/source.h"

namespace weft {
namespace {

bool IsSigmoidUnit(std::string_view name) { return name == "silu" || name == "gelu"; }

Tensor SigmoidUnit(std::string_view name, Tensors inputs) {
  if (name == "silu") return Emit<SigmoidUnitOp>(std::move(inputs), 1, 0);
  const auto linear = static_cast<float>(2 * std::sqrt(2 / std::numbers::pi));  // (1 + tanh u) / 2 = sigmoid(2u).
  return Emit<SigmoidUnitOp>(std::move(inputs), linear, linear * 0.044715F);
}

}  // namespace

Types SigmoidUnitOp::Infer(const Tensors& inputs) const {
  const Type& gate = inputs[0].type();
  Require(IsFloat(gate.dtype) && inputs.back().type().Matches(gate), "{} cannot gate {}", gate, inputs.back());
  return {gate};
}

Tensors SigmoidUnitOp::Define(const Tensors& inputs) const {
  const Tensor x = Cast(inputs[0], kF32);
  const Tensor y = x * Sigmoid(x * (linear + cubic * x * x));
  return {Cast(inputs.size() == 1 ? y : y * Cast(inputs[1], kF32), inputs[0].dtype())};
}

Tensors SigmoidUnitOp::Vjp(const Backward& b) const {
  if (b.inputs.size() == 2) return ApplyGradient(*this, b.inputs, {b.cotangent});
  return {ApplyGradient(*this, {b.inputs[0], Full(b.output.type(), 1)}, {b.cotangent})[0]};
}

Tensor Activate(std::string_view name, const Tensor& x) {
  if (IsSigmoidUnit(name)) return SigmoidUnit(name, {x});
  if (name == "gelu_exact") {
    const Tensor wide = Cast(x, kF32);
    return Cast(0.5 * wide * (1 + Erf(wide / std::numbers::sqrt2)), x.dtype());
  }
  if (name == "relu") return Max(x, 0);
  if (name == "squared_relu") return Max(x, 0) * x;
  if (name == "sigmoid") return Sigmoid(x);
  if (name == "tanh") return Tanh(x);
  Require(name == "linear", "unknown activation '{}'", name);
  return x;
}

Tensor Gate(std::string_view name, const Tensor& gate, const Tensor& value) {
  return IsSigmoidUnit(name) ? SigmoidUnit(name, {gate, value}) : Activate(name, gate) * value;
}

// Where 1 + e^x would round most of e^x away, the series takes over.
Tensor Softplus(const Tensor& x) {
  const Tensor small = Exp(-Abs(x));
  return Select(Less(x, 0), 0, x) + Select(Less(small, 0.01), small * (1 - small * (0.5 - small / 3)), Ln(1 + small));
}

}  // namespace weft
