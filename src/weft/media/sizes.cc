#include "weft/media/sizes.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "weft/base/error.h"

namespace weft {
namespace {

constexpr int64_t kMostAspect = 200;

double Real(int64_t value) { return static_cast<double>(value); }
int64_t Floor(double value) { return static_cast<int64_t>(std::floor(value)); }
int64_t Ceiling(double value) { return static_cast<int64_t>(std::ceil(value)); }
int64_t Round(double value) { return std::llrint(value); }  // Ties go to the even, as in Python.

// Gemma 4: as large as fits in so many tokens.
ImageSize FitTokens(const Config& c, ImageSize size, int64_t tokens) {
  const int64_t unit = c.pooling_kernel_size_for_vit * c.patch_size_for_vit;
  const double scale = std::sqrt(Real(tokens * unit * unit) / Real(size.area()));
  int64_t rows = Floor(scale * Real(size.height) / Real(unit));
  int64_t columns = Floor(scale * Real(size.width) / Real(unit));
  if (rows == 0 || columns == 0) {
    rows = std::clamp<int64_t>(size.height / size.width, 1, tokens);
    columns = std::clamp<int64_t>(size.width / size.height, 1, tokens);
  }
  const int64_t patches = std::max(rows, columns) * c.pooling_kernel_size_for_vit;
  Require(patches <= c.num_position_embeddings_for_vit,
          "it would have {} patches along a side, and num_position_embeddings_for_vit is {}. Lower the most tokens",
          patches, c.num_position_embeddings_for_vit);
  return {rows * unit, columns * unit};
}

// Qwen: the nearest whole tokens, unless the pixels of all frames are then out of bounds.
ImageSize FitPixels(const Config& c, ImageSize size, PixelBounds bounds, int64_t frames = 1,
                    int64_t rounded_frames = 1) {
  Require(std::max(size.height, size.width) <= kMostAspect * std::min(size.height, size.width),
          "one of its sides is more than {} times the other. Crop it or pad it", kMostAspect);
  const int64_t unit = c.spatial_merge_size_for_vit * c.patch_size_for_vit;
  const auto each_side = [&](const auto& tokens) {
    return ImageSize{std::max<int64_t>(tokens(Real(size.height)), 1) * unit,
                     std::max<int64_t>(tokens(Real(size.width)), 1) * unit};
  };
  const int64_t pixels =
      rounded_frames * Round(Real(size.height) / Real(unit)) * Round(Real(size.width) / Real(unit)) * unit * unit;
  if (pixels > bounds.most) {
    const double excess = std::sqrt(Real(frames * size.area()) / Real(bounds.most));
    return each_side([&](double side) { return Floor(side / excess / Real(unit)); });
  }
  if (pixels < bounds.least) {
    const double lack = std::sqrt(Real(bounds.least) / Real(frames * size.area()));
    return each_side([&](double side) { return Ceiling(side * lack / Real(unit)); });
  }
  return each_side([&](double side) { return Round(side / Real(unit)); });
}

// The largest size of the same proportions within `room`.
template <class Number>
ImageSize FitWithin(ImageSize size, ImageSize room) {
  const Number down = static_cast<Number>(room.height) / static_cast<Number>(size.height);
  const Number across = static_cast<Number>(room.width) / static_cast<Number>(size.width);
  const auto scaled = [](int64_t side, Number scale, int64_t most) {
    return std::clamp<int64_t>(Floor(static_cast<Number>(side) * scale), 1, most);
  };
  return across < down ? ImageSize{scaled(size.height, across, room.height), room.width}
                       : ImageSize{room.height, scaled(size.width, down, room.width)};
}

int64_t CountSampled(const Config& c, const Video& video) {
  const int64_t most = std::min(MostFrames(c), video.frames);
  if (video.rate == 0 || c.vision_encoder_block == "gemma4") return most;
  const double wanted = Real(video.frames) / video.rate * c.video_fps;
  const int64_t count = Floor(std::min(std::max(wanted, Real(kLeastFrames)), Real(most)));
  const int64_t span = c.temporal_patch_size_for_vit;
  return c.vision_encoder_block == "qwen3_omni" && count > span ? count / span * span : count;
}

}  // namespace

Interpolation InterpolationOf(const Config& c) {
  return c.vision_encoder_block == "gemma3" || c.vision_encoder_block == "llama4" ? Interpolation::kBilinear
                                                                                  : Interpolation::kBicubic;
}

PixelBounds PixelBoundsOf(const Config& c, MediumKind kind) {
  const bool omni = c.vision_encoder_block == "qwen3_omni";
  const bool video = kind == MediumKind::kVideo;
  const PixelBounds own = video ? (omni ? PixelBounds{131072, 786432} : PixelBounds{4096, 25165824})
                                : (omni ? PixelBounds{3136, 12845056} : PixelBounds{65536, 16777216});
  const int64_t least = video ? c.video_min_pixels : c.image_min_pixels;
  const int64_t given_most = video ? c.video_max_pixels : c.image_max_pixels;
  const int64_t most = given_most > 0 ? given_most : own.most;
  return {std::min(least > 0 ? least : own.least, most), most};
}

int64_t MostFrames(const Config& c) {
  if (c.video_max_frames > 0) return c.video_max_frames;
  return c.vision_encoder_block == "gemma4" ? 32 : 768;
}

ImageSize ResizedImage(const Config& c, ImageSize size) {
  if (c.vision_encoder_block == "gemma3") return {ImageSide(c), ImageSide(c)};
  if (c.vision_encoder_block == "gemma4") return FitTokens(c, size, ImageTokens(c));
  return FitPixels(c, size, PixelBoundsOf(c, MediumKind::kImage));
}

Tiling TileImage(const Config& c, ImageSize size) {
  const int64_t tile = c.tile_size_for_vit;
  // The tiles that it would be enlarged least to fill, or else shrunk least; and of those the fewest.
  const auto cost = [&](const Tiling& tiling) {
    const float scale = std::min(static_cast<float>(tiling.rows * tile) / static_cast<float>(size.height),
                                 static_cast<float>(tiling.columns * tile) / static_cast<float>(size.width));
    return std::tuple(scale < 1, scale < 1 ? -scale : scale, tiling.rows * tiling.columns);
  };
  Tiling best{1, 1};
  for (int64_t rows = 1; rows <= c.image_max_tiles; ++rows) {
    for (int64_t columns = 1; rows * columns <= c.image_max_tiles; ++columns) {
      if (cost({rows, columns}) < cost(best)) best = {rows, columns};
    }
  }
  // It is enlarged to one tile at most. Where it shrinks, transformers computes in float32, which can lose a pixel.
  const ImageSize wanted{std::max(size.height, tile), std::max(size.width, tile)};
  const ImageSize room{std::min(wanted.height, best.rows * tile), std::min(wanted.width, best.columns * tile)};
  best.resized = room == wanted ? FitWithin<double>(size, room) : FitWithin<float>(size, room);
  return best;
}

std::vector<int64_t> SampleFrames(const Config& c, const Video& video) {
  const int64_t count = CountSampled(c, video);
  const bool to_the_last = IsQwenTower(c) && c.vision_encoder_block != "qwen3_omni" && count > 1;
  const double step = to_the_last ? Real(video.frames - 1) / Real(count - 1) : Real(video.frames) / Real(count);
  std::vector<int64_t> indices;
  for (int64_t i = 0; i < count; ++i) {
    indices.push_back(to_the_last ? Round(Real(i) * step) : Floor(static_cast<float>(Real(i) * step)));
  }
  return indices;
}

ImageSize ResizedFrame(const Config& c, ImageSize size, int64_t frames) {
  if (c.vision_encoder_block == "gemma4") return FitTokens(c, size, c.video_frame_tokens);
  const PixelBounds bounds = PixelBoundsOf(c, MediumKind::kVideo);
  if (c.vision_encoder_block == "qwen3_omni") return FitPixels(c, size, bounds);
  const int64_t unit = c.spatial_merge_size_for_vit * c.patch_size_for_vit;
  if (const int64_t shorter = std::min(size.height, size.width); shorter < unit) {
    const double scale = Real(unit) / Real(shorter);
    size = {Floor(Real(size.height) * scale), Floor(Real(size.width) * scale)};
  }
  const int64_t span = c.temporal_patch_size_for_vit;
  frames = std::max(frames, span);
  return FitPixels(c, size, bounds, frames, Round(Real(frames) / Real(span)) * span);
}

}  // namespace weft
