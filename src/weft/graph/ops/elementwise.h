#pragma once

#include "weft/graph/op.h"

// Arithmetic on each element. Operands have one dtype and broadcast as in NumPy. A bfloat16 result is the float32
// result, rounded. A comparison gives int32 ones and zeros.
namespace weft {

// clang-format off
enum class Math : uint8_t {
  kCast, kExp, kLog, kSqrt, kTanh, kSigmoid, kErf, kAbs, kRound, kBinade, kSin, kCos,  // One operand.
  kAdd, kSub, kMul, kDiv, kPow, kMax, kClamp, kLess, kEqual, kHash,                    // Two.
  kSelect,                                                                             // Three.
};
// clang-format on

struct ElementwiseOp final : Op {
  explicit ElementwiseOp(Math math, DType cast_to = kF32) : math(math), cast_to(cast_to) {}
  std::string_view Name() const override;
  Types Infer(const Tensors& inputs) const override;
  Tensors Vjp(const Backward& b) const override;
  Math math;
  DType cast_to;
};

// A tensor, or a number that takes the dtype of the tensor beside it.
struct Operand {
  Operand(Tensor tensor) : tensor(std::move(tensor)) {}  // NOLINT(google-explicit-constructor)
  Operand(double number) : number(number) {}             // NOLINT(google-explicit-constructor)
  Tensor tensor;
  double number = 0;
};

Tensor Cast(const Tensor& x, DType dtype);
Tensor Uncast(const Tensor& x);  // The floating-point tensor that x is a cast of, or else x.
Tensor Exp(const Tensor& x);
Tensor Ln(const Tensor& x);
Tensor Sqrt(const Tensor& x);
Tensor Tanh(const Tensor& x);
Tensor Sigmoid(const Tensor& x);
Tensor Erf(const Tensor& x);
Tensor Abs(const Tensor& x);
Tensor Round(const Tensor& x);   // To the nearest integer, ties to even.
Tensor Binade(const Tensor& x);  // The largest power of two up to |x|; 0 below float32's normal numbers.
Tensor Sin(const Tensor& x);
Tensor Cos(const Tensor& x);

Tensor operator+(const Operand& a, const Operand& b);
Tensor operator-(const Operand& a, const Operand& b);
Tensor operator*(const Operand& a, const Operand& b);
Tensor operator/(const Operand& a, const Operand& b);  // Integers divide towards zero, and give 0 for x / 0.
Tensor operator-(const Tensor& x);
Tensor Pow(const Operand& base, const Operand& exponent);
Tensor Max(const Operand& a, const Operand& b);
Tensor Min(const Operand& a, const Operand& b);
Tensor Clamp(const Tensor& x, double bound);           // To [-bound, bound]. A NaN stays a NaN.
Tensor Remainder(const Operand& a, const Operand& b);  // Of integers.
Tensor Less(const Operand& a, const Operand& b);
Tensor Equal(const Operand& a, const Operand& b);
Tensor Select(const Tensor& condition, const Operand& if_true, const Operand& if_false);

// Random int32 bits that depend on two int32 alone: a seed and a step, say, or that result and an index.
Tensor Hash(const Operand& key, const Operand& counter);

// float32 in (0, 1): a function of the int32 scalar `key` and of each element's index.
Tensor Uniform(const Tensor& key, const Shape& shape);

// cap * tanh(x / cap), a smooth clamp. A cap of 0 means none.
Tensor SoftCap(const Tensor& x, double cap);

}  // namespace weft
