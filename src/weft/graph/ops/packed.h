#pragma once

#include <array>
#include <optional>

#include "weft/graph/op.h"

// Matrices that are laid out once, in the order in which a product reads them.
//
// A matrix [depth, columns] is padded with zeros to panels of 16 columns, and each panel to blocks of 32 in depth. Its
// values are [panels, blocks, a block's elements]. A block is rows of 16 words, one word for each column:
//
//   float32, float16   one number
//   bfloat16           two numbers that are consecutive in depth
//   int8               four, each plus 128, as the bytes of an int32
//   int4               eight, each plus 8: four in the low halves of the bytes, and the next four in the high halves
//
// Integers come with scales, float16 [panels, blocks, 16].
namespace weft {

inline constexpr int64_t kPanelColumns = 16;
inline constexpr int64_t kBlockDepth = 32;

enum class Packing : uint8_t { kFloat32, kFloat16, kBFloat16, kInt8, kInt4 };

constexpr bool HasScales(Packing packing) { return packing >= Packing::kInt8; }
constexpr int64_t BitsOf(Packing packing) { return std::array{32, 16, 16, 8, 4}[static_cast<int>(packing)]; }
constexpr int64_t NumbersInWord(Packing packing) { return packing == Packing::kFloat16 ? 1 : 32 / BitsOf(packing); }

// The config's spelling.
std::string_view Name(Packing packing);
Packing ParsePacking(std::string_view name);

// The type of the values, and then that of the scales if there are any.
Types PackedTypes(Packing packing, int64_t depth, int64_t columns);

// The packing whose values have this dtype and last dimension, if any has.
std::optional<Packing> PackingOf(const Type& values);

// Inputs: x [..., depth], the values and any scales. The result is [..., columns] in the dtype of x, summed in float32.
// Depth and columns are those of the padded matrix. Against integers, each block of x is rounded to int8 with a scale
// of its own. There is no gradient.
//
// A routed one is a RoutedProductOp otherwise: its matrices are stacked by expert, and its last input is the experts.
struct PackedProductOp final : Op {
  explicit PackedProductOp(bool routed = false) : routed(routed) {}
  std::string_view Name() const override { return "packed_product"; }
  Types Infer(const Tensors& inputs) const override;
  Tensors Define(const Tensors& inputs) const override;
  static constexpr float kStep = 1.0F / 127;         // Of a block of x, as a share of its largest magnitude.
  static constexpr float kSmallestStep = 0x1p-100F;  // So that a block of zeros can be divided by its step.
  bool routed;
};

// x [..., depth] times a packed matrix [depth, columns], or times those of its experts.
Tensor PackedProduct(const Tensor& x, const Tensors& matrix, int64_t columns, const Tensor& experts = {});

// Columns of a packed matrix, as float32 [ids..., depth]. So one copy of a table is both the embedding and the head.
Tensor TakeColumns(const Tensors& matrix, const Tensor& ids, int64_t depth);

}  // namespace weft
