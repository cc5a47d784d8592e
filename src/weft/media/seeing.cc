#include "weft/media/seeing.h"

#include <algorithm>
#include <array>

#include "weft/media/sizes.h"

namespace weft {
namespace {

// What each byte becomes: from 0 to 1 in gemma4, and otherwise from -1 to 1. Llama 4's processor rounds to bfloat16.
std::array<float, 256> LevelsOf(const Config& c) {
  const auto rounded = [](float value) { return FromBFloat16(ToBFloat16(value)); };
  std::array<float, 256> levels{};
  for (size_t i = 0; i < levels.size(); ++i) {
    const float share = static_cast<float>(i) * static_cast<float>(1.0 / 255);
    levels[i] = c.vision_encoder_block == "gemma4"   ? share
                : c.vision_encoder_block == "llama4" ? 2 * rounded(rounded(share) - 0.5F)
                                                     : (static_cast<float>(i) - 127.5F) / 127.5F;
  }
  return levels;
}

// By ITU-R 601, with Pillow's rounding.
Image Grey(Image image) {
  for (int64_t i = 0; i < image.size.area(); ++i) {
    uint8_t* pixel = image.At(0, i);
    std::fill_n(pixel, Image::kChannels, (19595 * pixel[0] + 38470 * pixel[1] + 7471 * pixel[2] + 32768) >> 16);
  }
  return image;
}

Image ResizeFor(const Config& c, const Image& image, ImageSize size) {
  return c.num_channels_for_vit == 1 ? Resize(Grey(image), size, InterpolationOf(c))
                                     : Resize(image, size, InterpolationOf(c));
}

int64_t FramesInPatch(const Config& c) { return IsQwenTower(c) ? c.temporal_patch_size_for_vit : 1; }

// Cuts frames of one size into a medium's pieces. Each group takes FramesInPatch of them.
class Cutter {
 public:
  Cutter(const Config& c, MediumKind kind, int64_t groups, ImageSize size, Detail detail)
      : shape_(PieceShapeOf(c, Sense::kVision)),
        levels_(LevelsOf(c)),
        patch_(c.patch_size_for_vit),
        stride_(c.vision_encoder_block == "gemma3" ? c.conv_stride_for_vit : patch_),
        channels_(c.num_channels_for_vit),
        span_(FramesInPatch(c)),
        channels_last_(c.vision_encoder_block == "gemma4"),
        rows_((size.height - patch_) / stride_ + 1),
        columns_((size.width - patch_) / stride_ + 1),
        medium_{.kind = kind, .groups = groups, .rows = rows_ / shape_.merge, .columns = columns_ / shape_.merge} {
    const int64_t count = groups * rows_ * columns_;
    medium_.of(Sense::kVision) = detail == Detail::kWhole ? BlankPieces(shape_, count) : MediaPieces{count};
  }

  // The last frame also fills the rest of its group.
  void Add(const Image& frame, bool last = false) {
    do {
      for (int64_t row = 0; row < rows_; ++row) {
        for (int64_t column = 0; column < columns_; ++column) CutPatch(frame, row, column);
      }
      ++frames_;
    } while (last && frames_ % span_ != 0);
  }

  Medium& medium() { return medium_; }

 private:
  void CutPatch(const Image& frame, int64_t row, int64_t column) {
    const int64_t merge = shape_.merge, group = frames_ / span_;
    const int64_t token = (group * medium_.rows + row / merge) * medium_.columns + column / merge;
    const int64_t piece = (token * merge + row % merge) * merge + column % merge;
    const MediaPieces& pieces = medium_.of(Sense::kVision);
    const std::array<int64_t, place::kCount> where{group + 1, row, column, rows_, columns_};
    std::ranges::copy(where, &pieces.places.ints()[piece * place::kCount]);

    const int64_t area = patch_ * patch_;
    const int64_t next_pixel = channels_last_ ? channels_ : 1, next_channel = channels_last_ ? 1 : span_ * area;
    float* into = &pieces.values.floats()[piece * shape_.features + frames_ % span_ * area];
    for (int64_t y = 0; y < patch_; ++y) {
      for (int64_t x = 0; x < patch_; ++x) {
        const uint8_t* pixel = frame.At(row * stride_ + y, column * stride_ + x);
        for (int64_t i = 0; i < channels_; ++i)
          into[(y * patch_ + x) * next_pixel + i * next_channel] = levels_[pixel[i]];
      }
    }
  }

  PieceShape shape_;
  std::array<float, 256> levels_;
  int64_t patch_, stride_, channels_, span_;
  bool channels_last_;
  int64_t rows_, columns_;  // Of patches.
  Medium medium_;
  int64_t frames_ = 0;
};

// The tiles by rows and, if there are several, one more that shows the whole.
Medium SeeTiles(const Config& c, const Image& image, Detail detail) {
  const ImageSize tile{c.tile_size_for_vit, c.tile_size_for_vit};
  const Tiling tiling = TileImage(c, image.size);
  const int64_t tiles = tiling.rows * tiling.columns;
  Cutter cutter(c, MediumKind::kImage, tiles > 1 ? tiles + 1 : 1, tile, detail);
  cutter.medium().tiles_across = tiling.columns;
  if (detail == Detail::kCounted) return cutter.medium();
  const Image resized = ResizeFor(c, image, tiling.resized);
  for (int64_t i = 0; i < tiles; ++i) {
    cutter.Add(Crop(resized, i / tiling.columns * tile.height, i % tiling.columns * tile.width, tile));
  }
  if (tiles > 1) cutter.Add(ResizeFor(c, image, tile));
  return cutter.medium();
}

}  // namespace

Medium SeeImage(const Config& c, const Image& image, Detail detail) {
  if (c.vision_encoder_block == "llama4") return SeeTiles(c, image, detail);
  const ImageSize size = ResizedImage(c, image.size);
  Cutter cutter(c, MediumKind::kImage, 1, size, detail);
  if (detail == Detail::kWhole) cutter.Add(ResizeFor(c, image, size), /*last=*/true);
  return cutter.medium();
}

Medium SeeVideo(const Config& c, const Video& video, Detail detail) {
  const std::vector<int64_t> indices = SampleFrames(c, video);
  const int64_t count = std::ssize(indices), span = FramesInPatch(c);
  const ImageSize size = ResizedFrame(c, video.size, count);
  Cutter cutter(c, MediumKind::kVideo, (count + span - 1) / span, size, detail);

  const double rate = video.rate > 0 ? video.rate : c.video_fps;
  const auto time_of = [&](int64_t i) { return static_cast<double>(indices[std::min(i, count - 1)]) / rate; };
  for (int64_t i = 0; i < count; i += span) {
    // Qwen3-Omni goes by the rate that was asked for, and the others by the frames that were taken.
    std::vector<double>& seconds = cutter.medium().seconds;
    seconds.push_back(c.vision_encoder_block == "qwen3_omni"
                          ? static_cast<double>(seconds.size()) * (static_cast<double>(span) / c.video_fps)
                          : (time_of(i) + time_of(i + span - 1)) / 2);
  }
  if (detail == Detail::kWhole) {
    int64_t seen = 0;
    video.read(indices, [&](const Image& frame) { cutter.Add(ResizeFor(c, frame, size), ++seen == count); });
  }
  return cutter.medium();
}

}  // namespace weft
