#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "weft/media/medium.h"

namespace weft {

constexpr int64_t kMostImagePixels = int64_t{1} << 26;
constexpr int64_t kMostImageSide = 65535;

struct ImageSize {
  int64_t height = 0, width = 0;

  int64_t area() const { return height * width; }
  bool operator==(const ImageSize&) const = default;
};

struct Image {
  static constexpr int64_t kChannels = 3;

  Image() = default;
  // Black. Throws if it is past the limits, before it takes any memory.
  explicit Image(ImageSize sides, Detail detail = Detail::kWhole);

  uint8_t* At(int64_t row, int64_t column) { return pixels.data() + (row * size.width + column) * kChannels; }
  const uint8_t* At(int64_t row, int64_t column) const {
    return pixels.data() + (row * size.width + column) * kChannels;
  }

  ImageSize size;
  std::vector<uint8_t> pixels;  // Red, green and blue, by rows. Empty if it was only counted.
};

// A JPEG, a PNG, or the first frame of a WebP or a GIF: upright as its EXIF says, and with any alpha dropped.
Image DecodeImage(std::string_view bytes, Detail detail = Detail::kWhole);

}  // namespace weft
