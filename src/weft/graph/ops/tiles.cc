#include "weft/graph/ops/tiles.h"

#include <array>
#include <numeric>

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/source.h"

namespace weft {
namespace {

// Quantiles of a normal distribution (arXiv:2305.14314, appendix E).
constexpr std::array kNormalFloats{-1.0F,         -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F,
                                   -0.091050036F, 0.0F,        0.0795803F,   0.1609302F,  0.2461123F,   0.33791524F,
                                   0.44070983F,   0.562617F,   0.72295684F,  1.0F};

constexpr auto kIntegers = [] {
  std::array<float, 256> integers{};
  std::iota(integers.begin(), integers.end(), -128.0F);
  return integers;
}();

// With its rows split in two.
Shape WithRows(const Tensor& x, int64_t outer, int64_t inner) {
  Shape shape(x.shape().begin(), x.shape().end() - 2);
  shape.insert(shape.end(), {outer, inner, x.size(-1)});
  return shape;
}

}  // namespace

std::span<const float> Levels(TileCoding coding) {
  if (coding == TileCoding::kNf4) return kNormalFloats;
  const size_t count = size_t{1} << BitsOf(coding);
  return std::span(kIntegers).subspan((kIntegers.size() - count) / 2, count);
}

Types WidenTilesOp::Infer(const Tensors& inputs) const {
  const Tensor& words = inputs[0];
  const Tensor& scales = inputs[1];
  Require(words.dtype() == kI32 && scales.dtype() == kF32 && words.rank() >= 2 && scales.rank() >= 2 &&
              WithRows(words, 1, 1) == WithRows(scales, 1, 1) && words.size(-2) % scales.size(-2) == 0,
          "{} are not the scales of {}", scales, words);
  Type type = words.type().As(dtype);
  type.shape[words.Dimension(-2)] *= CodesInWord(coding);
  return {type};
}

Tensors WidenTilesOp::Define(const Tensors& inputs) const {
  const Tensor words = ExpandDims(inputs[0], inputs[0].rank() - 1);
  const Array places(kI32, {CodesInWord(coding), 1});
  for (int i = 0; i < places.count(); ++i) places.ints()[i] = 1 << (i * BitsOf(coding));
  const Tensor place = Literal(places);
  const std::span<const float> levels = Levels(coding);
  const auto range = static_cast<double>(levels.size());
  const Tensor low = Remainder(words / place - Less(Remainder(words, place), 0), range);  // Shifted, with its sign.
  const Tensor codes = low + Less(low, 0) * range;
  const Tensor numbers = coding == TileCoding::kNf4
                             ? Take(Literal(Array::Floats({std::ssize(levels), 1}, levels)), codes)
                             : Cast(codes, kF32) - range / 2;
  const Shape shape = Infer(inputs)[0].shape;
  const int64_t tiles = inputs[1].size(-2);
  const Tensor tiled = Reshape(numbers, WithRows(inputs[0], tiles, shape.end()[-2] / tiles));
  return {Cast(Reshape(tiled * Reshape(inputs[1], WithRows(inputs[1], tiles, 1)), shape), dtype)};
}

}  // namespace weft
