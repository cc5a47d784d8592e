#include "weft/graph/ops/elementwise.h"

#include <algorithm>
#include <array>
#include <numbers>

#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/source.h"

namespace weft {
namespace {

using enum Math;

// The shape to which all broadcast. Where they disagree, the op's own check says so.
Shape CommonShape(const std::vector<Operand>& operands) {
  Shape common;
  for (const Operand& operand : operands) {
    if (!operand.tensor) continue;
    const Shape& shape = operand.tensor.shape();
    if (shape.size() > common.size()) common.insert(common.begin(), shape.size() - common.size(), 1);
    std::transform(shape.rbegin(), shape.rend(), common.rbegin(), common.rbegin(),
                   [](int64_t size, int64_t so_far) { return so_far == 1 ? size : so_far; });
  }
  return common;
}

Tensor Compute(Math math, const std::vector<Operand>& operands) {
  Type type{kF32, CommonShape(operands)};
  for (size_t i = math == kSelect ? 1 : 0; i < operands.size(); ++i) {
    if (operands[i].tensor) type.dtype = operands[i].tensor.dtype();
  }
  Tensors inputs;
  for (const auto& [tensor, number] : operands) {
    if (!tensor) {
      inputs.push_back(Full(type, number));
    } else {
      inputs.push_back(CanBroadcast(tensor.shape(), type.shape) ? Broadcast(tensor, type.shape) : tensor);
    }
  }
  if (math == kMul && inputs[0].type().Matches(inputs[1].type())) {  // Spares a pass over each seed of a gradient.
    if (IsFullOf(inputs[0], 1)) return inputs[1];
    if (IsFullOf(inputs[1], 1)) return inputs[0];
  }
  return Emit<ElementwiseOp>(std::move(inputs), math);
}

}  // namespace

std::string_view ElementwiseOp::Name() const {
  static constexpr std::array kNames{"cast",  "exp",    "log",   "sqrt", "tanh",  "sigmoid",  "erf",      "abs",
                                     "round", "binade", "sin",   "cos",  "add",   "subtract", "multiply", "divide",
                                     "pow",   "max",    "clamp", "less", "equal", "hash",     "select"};
  return kNames[static_cast<size_t>(math)];
}

Types ElementwiseOp::Infer(const Tensors& inputs) const {
  Type type = inputs.back().type();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Type& input = inputs[i].type();
    const DType dtype = math == kSelect && i == 0 ? kI32 : type.dtype;
    Require(input.dtype == dtype && input.shape == type.shape, "{} does not go with {}", input, type);
    if (type.axes.empty()) type.axes = input.axes;
  }
  const bool needs_float = (math >= kExp && math <= kCos) || math == kPow || math == kClamp;
  Require(!needs_float || IsFloat(type.dtype), "expected floating point, got {}", type);
  Require(math != kHash || type.dtype == kI32, "expected integers, got {}", type);
  if (math == kCast) return {type.As(cast_to)};
  return {math == kLess || math == kEqual ? type.As(kI32) : type};
}

Tensors ElementwiseOp::Vjp(const Backward& b) const {
  const Tensor& x = b.inputs[0];
  const Tensor& other = b.inputs.back();
  const Tensor& y = b.output;
  const Tensor& dy = b.cotangent;
  switch (math) {
    case kCast:
      return {Cast(dy, x.dtype())};
    case kExp:
      return {dy * y};
    case kLog:
      return {dy / x};
    case kSqrt:
      return {dy / (2 * y)};
    case kTanh:
      return {dy * (1 - y * y)};
    case kSigmoid:
      return {dy * y * (1 - y)};
    case kErf:
      return {dy * (2 * std::numbers::inv_sqrtpi) * Exp(-x * x)};
    case kAbs:
      return {Select(Less(x, 0), -dy, dy)};
    case kSin:
      return {dy * Cos(x)};
    case kCos:
      return {-dy * Sin(x)};
    case kAdd:
      return {dy, dy};
    case kSub:
      return {dy, -dy};
    case kMul:
      return {dy * other, dy * x};
    case kDiv:
      return {dy / other, -dy * y / other};
    case kPow:
      return {dy * other * Pow(x, other - 1), dy * y * Ln(x)};
    case kMax:
      return {Select(Less(other, x), dy, 0), Select(Less(other, x), 0, dy)};
    case kClamp:  // The bound is a constant.
      return {Select(Equal(x, y), dy, 0)};
    case kSelect:
      return {Tensor(), Select(x, dy, 0), Select(x, 0, dy)};
    case kRound:
    case kBinade:
    case kLess:
    case kEqual:
    case kHash:
      break;
  }
  return {};
}

Tensor Uncast(const Tensor& x) {
  const auto* op = x.node().As<ElementwiseOp>();
  return op != nullptr && op->math == kCast && IsFloat(x.node().inputs[0].dtype()) ? x.node().inputs[0] : x;
}

Tensor Cast(const Tensor& x, DType dtype) { return x.dtype() == dtype ? x : Emit<ElementwiseOp>({x}, kCast, dtype); }
Tensor Exp(const Tensor& x) { return Compute(kExp, {x}); }
Tensor Ln(const Tensor& x) { return Compute(kLog, {x}); }
Tensor Sqrt(const Tensor& x) { return Compute(kSqrt, {x}); }
Tensor Tanh(const Tensor& x) { return Compute(kTanh, {x}); }
Tensor Sigmoid(const Tensor& x) { return Compute(kSigmoid, {x}); }
Tensor Erf(const Tensor& x) { return Compute(kErf, {x}); }
Tensor Abs(const Tensor& x) { return Compute(kAbs, {x}); }
Tensor Round(const Tensor& x) { return Compute(kRound, {x}); }
Tensor Binade(const Tensor& x) { return Compute(kBinade, {x}); }
Tensor Sin(const Tensor& x) { return Compute(kSin, {x}); }
Tensor Cos(const Tensor& x) { return Compute(kCos, {x}); }

Tensor operator+(const Operand& a, const Operand& b) { return Compute(kAdd, {a, b}); }
Tensor operator-(const Operand& a, const Operand& b) { return Compute(kSub, {a, b}); }
Tensor operator*(const Operand& a, const Operand& b) { return Compute(kMul, {a, b}); }
Tensor operator/(const Operand& a, const Operand& b) { return Compute(kDiv, {a, b}); }
Tensor operator-(const Tensor& x) { return -1 * x; }
Tensor Pow(const Operand& base, const Operand& exponent) { return Compute(kPow, {base, exponent}); }
Tensor Max(const Operand& a, const Operand& b) { return Compute(kMax, {a, b}); }
Tensor Min(const Operand& a, const Operand& b) { return Select(Less(a, b), a, b); }
Tensor Clamp(const Tensor& x, double bound) { return Compute(kClamp, {x, bound}); }
Tensor Remainder(const Operand& a, const Operand& b) { return a - a / b * b; }
Tensor Less(const Operand& a, const Operand& b) { return Compute(kLess, {a, b}); }
Tensor Equal(const Operand& a, const Operand& b) { return Compute(kEqual, {a, b}); }

Tensor Select(const Tensor& condition, const Operand& if_true, const Operand& if_false) {
  return Compute(kSelect, {condition, if_true, if_false});
}

Tensor Hash(const Operand& key, const Operand& counter) { return Compute(kHash, {key, counter}); }

Tensor Uniform(const Tensor& key, const Shape& shape) {
  Tensor bits = key;
  for (int axis = 0; axis < std::ssize(shape); ++axis) bits = Hash(bits, Iota(shape, axis));
  return Cast(bits, kF32) * (0x1p-32 - 0x1p-54) + 0.5;
}

Tensor SoftCap(const Tensor& x, double cap) { return cap == 0 ? x : cap * Tanh(x / cap); }

}  // namespace weft
