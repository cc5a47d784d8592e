#pragma once

#include <array>

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/reduce.h"

// The ops into which the CPU gathers the graph's primitives. Each gives the bits that its parts give apart, so
// what happens to be fused (which remat changes) never shows in a result.
namespace weft::cpu {

// A chain of elementwise and layout ops, run over tiles that stay in cache.
struct MapOp final : Op {
  static constexpr int kMostInstructions = 32;

  // Instruction i writes register i. The last one is the result.
  struct Instruction {
    enum class Kind : uint8_t { kLoad, kIndex, kNumber, kMath };
    Kind kind;
    DType dtype;
    // Element (i, j, ...) is at offset + i * strides[0] + j * strides[1] + ...: kLoad reads that, kIndex gives it.
    int input = 0;
    Shape strides;
    int64_t offset = 0;
    double number = 0;
    Math math = Math::kCast;
    std::array<int, 3> operands{};
  };

  MapOp(Shape shape, std::vector<Instruction> code) : shape(std::move(shape)), code(std::move(code)) {}
  std::string_view Name() const override { return "map"; }
  Types Infer(const Tensors& /*inputs*/) const override { return {{code.back().dtype, shape}}; }
  Shape shape;
  std::vector<Instruction> code;
};

// In a routed product the batch is the experts, and they share out all choices: as its rows, or as its depth.
enum class Routing : uint8_t { kNone, kRows, kDepth };

// `batch` products of [m, k] and [k, n]. Inputs: the two operands, the experts if it is routed, and perhaps a term to
// add to the result.
// The operands are rounded to `operands` first and the product to `dtype` after; it is stored as `type`.
struct MatmulOp final : Op {
  std::string_view Name() const override { return "matmul"; }
  Types Infer(const Tensors& /*inputs*/) const override { return {type}; }
  bool Adds(const Node& node) const { return node.inputs.size() > (routing == Routing::kNone ? 2 : 3); }
  Routing routing = Routing::kNone;
  int64_t batch = 1, m = 1, n = 1, k = 1;
  bool transpose_a = false, transpose_b = false;
  DType operands = kF32, dtype = kF32;
  bool integers = false;  // The operands hold int8, and are summed in int32.
  Type type;
};

// The largest magnitude along an axis, which scales a quantized operand.
struct LargestOp final : Op {
  explicit LargestOp(ReduceOp max) : max(std::move(max)) {}
  std::string_view Name() const override { return "largest"; }
  Types Infer(const Tensors& inputs) const override { return max.Infer(inputs); }
  ReduceOp max;
};

// The longest sum of products of int8 that int32 always holds.
inline constexpr int64_t kMostIntegerDepth = INT32_MAX / (127 * 127);

Shape RowMajorStrides(const Shape& shape);

}  // namespace weft::cpu
