#include "weft/media/resize.h"

#include <algorithm>
#include <cmath>

namespace weft {
namespace {

double KernelAt(Interpolation interpolation, double distance) {
  const double x = std::abs(distance);
  if (interpolation == Interpolation::kBilinear) return std::max(1 - x, 0.0);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

// What each new pixel along one axis takes from a run of old ones, in fixed point.
class Taps {
 public:
  Taps(int64_t from, int64_t to, Interpolation interpolation) : firsts_(to), weights_(to) {
    const double scale = static_cast<double>(from) / static_cast<double>(to);
    const double reach = (interpolation == Interpolation::kBilinear ? 1 : 2) * std::max(scale, 1.0);
    const double squeeze = 1 / std::max(scale, 1.0);
    std::vector<std::vector<double>> exact(to);
    double largest = 0;
    for (int64_t i = 0; i < to; ++i) {
      const double centre = scale * (static_cast<double>(i) + 0.5);
      firsts_[i] = std::max<int64_t>(Nearest(centre - reach), 0);
      double total = 0;
      for (int64_t j = firsts_[i]; j < std::min(Nearest(centre + reach), from); ++j) {
        total += exact[i].emplace_back(KernelAt(interpolation, (static_cast<double>(j) - centre + 0.5) * squeeze));
      }
      for (double& weight : exact[i]) largest = std::max(largest, weight /= total);
    }
    while (bits_ < 22 && Nearest(std::ldexp(largest, bits_ + 1)) <= INT16_MAX) ++bits_;
    for (int64_t i = 0; i < to; ++i) {
      for (const double weight : exact[i])
        weights_[i].push_back(static_cast<int32_t>(std::lround(std::ldexp(weight, bits_))));
    }
  }

  // New pixel `i` of a line of old ones, which are `stride` bytes apart.
  void Blend(int64_t i, const uint8_t* line, int64_t stride, uint8_t* into) const {
    const uint8_t* old = line + firsts_[i] * stride;
    const std::vector<int32_t>& weights = weights_[i];
    int32_t red = 1 << (bits_ - 1), green = red, blue = red;
    for (int64_t j = 0; j < std::ssize(weights); ++j) {
      red += weights[j] * old[j * stride];
      green += weights[j] * old[j * stride + 1];
      blue += weights[j] * old[j * stride + 2];
    }
    for (const int32_t sum : {red, green, blue}) *into++ = static_cast<uint8_t>(std::clamp(sum >> bits_, 0, 255));
  }

 private:
  static int64_t Nearest(double value) { return static_cast<int64_t>(std::floor(value + 0.5)); }

  std::vector<int64_t> firsts_;
  std::vector<std::vector<int32_t>> weights_;
  int bits_ = 0;
};

}  // namespace

Image Resize(const Image& image, ImageSize size, Interpolation interpolation) {
  if (size == image.size) return image;
  Image across({image.size.height, size.width});
  Image result(size);
  const Taps columns(image.size.width, size.width, interpolation);
  for (int64_t row = 0; row < image.size.height; ++row) {
    for (int64_t i = 0; i < size.width; ++i) columns.Blend(i, image.At(row, 0), Image::kChannels, across.At(row, i));
  }
  const Taps rows(image.size.height, size.height, interpolation);
  for (int64_t i = 0; i < size.height; ++i) {
    for (int64_t column = 0; column < size.width; ++column) {
      rows.Blend(i, across.At(0, column), size.width * Image::kChannels, result.At(i, column));
    }
  }
  return result;
}

Image Crop(const Image& image, int64_t top, int64_t left, ImageSize size) {
  Image part(size);
  const int64_t width = std::min(size.width, image.size.width - left);
  for (int64_t row = 0; row < std::min(size.height, image.size.height - top) && width > 0; ++row) {
    std::copy_n(image.At(top + row, left), width * Image::kChannels, part.At(row, 0));
  }
  return part;
}

}  // namespace weft
