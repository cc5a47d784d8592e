#pragma once

#include <span>

#include "weft/graph/op.h"

// Frozen matrices in 8 or 4 bits a number, which are widened just before a product, and so need no product of their
// own.
//
// A number is its code's level times the scale of its tile, which is a run of rows in one column. The codes of
// consecutive rows fill an int32, from its low bits up.
namespace weft {

enum class TileCoding : uint8_t { kInt8, kInt4, kNf4 };

constexpr int BitsOf(TileCoding coding) { return coding == TileCoding::kInt8 ? 8 : 4; }
constexpr int CodesInWord(TileCoding coding) { return 32 / BitsOf(coding); }

// What each code stands for, in rising order.
std::span<const float> Levels(TileCoding coding);

// Inputs: the words, int32 [..., rows / CodesInWord, columns], and the scales, float32 [..., tiles, columns].
// The result is [..., rows, columns].
struct WidenTilesOp final : Op {
  WidenTilesOp(TileCoding coding, DType dtype) : coding(coding), dtype(dtype) {}
  std::string_view Name() const override { return "widen_tiles"; }
  Types Infer(const Tensors& inputs) const override;
  Tensors Define(const Tensors& inputs) const override;
  TileCoding coding;
  DType dtype;
};

}  // namespace weft
