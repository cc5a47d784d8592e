#include "weft/quant/tiles.h"

#include <algorithm>
#include <cmath>

namespace weft {

TileCoding ParseTileCoding(std::string_view name) {
  using enum TileCoding;
  return name == "nf4" ? kNf4 : name == "int4" ? kInt4 : kInt8;
}

void CodeTiles(TileCoding coding, const Array& matrices, const Array& words, const Array& scales, ThreadPool& pool) {
  const std::span<const float> levels = Levels(coding);
  const bool normal = coding == TileCoding::kNf4;
  const float bound = normal ? 1 : levels.back() + 0.5F;
  std::vector<float> borders;
  for (size_t i = 1; i < levels.size(); ++i) borders.push_back((levels[i - 1] + levels[i]) / 2);
  const auto code_of = [&](float x, float scale) -> uint32_t {
    if (scale < 1e-38F) x = 0, scale = 1;
    if (normal) return std::ranges::lower_bound(borders, x * (1 / scale)) - borders.begin();
    return static_cast<uint32_t>(std::clamp(std::nearbyint(x / scale), levels.front(), levels.back()) - levels.front());
  };

  const int64_t columns = words.shape().back();
  const int64_t tile = matrices.count() / scales.count();
  const float* numbers = matrices.floats().data();
  int32_t* all_words = words.ints().data();
  float* all_scales = scales.floats().data();
  std::ranges::fill(words.ints(), 0);
  pool.For(scales.count() / columns, [&](int64_t index, int) {
    for (int64_t j = 0; j < columns; ++j) {
      float largest = 0;
      for (int64_t i = 0; i < tile; ++i)
        largest = std::max(largest, std::abs(numbers[(index * tile + i) * columns + j]));
      const float scale = all_scales[index * columns + j] = largest / bound;
      for (int64_t row = index * tile; row < (index + 1) * tile; ++row) {
        const uint32_t bits = code_of(numbers[row * columns + j], scale) << row % CodesInWord(coding) * BitsOf(coding);
        all_words[row / CodesInWord(coding) * columns + j] |= static_cast<int32_t>(bits);
      }
    }
  });
}

}  // namespace weft
