#pragma once

#include "weft/media/image.h"

namespace weft {

enum class Interpolation : uint8_t { kBilinear = 2, kBicubic = 3 };  // As Pillow and transformers number them.

// With antialiasing. It rounds as torchvision does for bytes on a CPU, so that the pixels are the same.
Image Resize(const Image& image, ImageSize size, Interpolation interpolation);

// The part of that size from a corner on. What lies outside the image is black.
Image Crop(const Image& image, int64_t top, int64_t left, ImageSize size);

}  // namespace weft
