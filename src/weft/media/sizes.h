#pragma once

#include <vector>

#include "weft/media/resize.h"
#include "weft/media/video.h"

// What each family's processor in transformers makes of a size or a length.
namespace weft {

inline bool IsQwenTower(const Config& config) { return config.vision_encoder_block.starts_with("qwen"); }
inline bool TakesVideo(const Config& config) { return IsQwenTower(config) || config.vision_encoder_block == "gemma4"; }

Interpolation InterpolationOf(const Config& config);

// The keys, with the family's own numbers for 0.
struct PixelBounds {
  int64_t least = 0, most = 0;
  bool operator==(const PixelBounds&) const = default;
};
PixelBounds PixelBoundsOf(const Config& config, MediumKind kind);
int64_t MostFrames(const Config& config);

constexpr int64_t kLeastFrames = 4;  // That Qwen takes from a video, however short its time.

// To which an image is resized, in all families but llama4.
ImageSize ResizedImage(const Config& config, ImageSize size);

// In llama4: the image is resized, and lies in the top left corner of the tiles.
struct Tiling {
  int64_t rows = 0, columns = 0;
  ImageSize resized;
};
Tiling TileImage(const Config& config, ImageSize size);

// The indices of the frames that are seen, and the size to which each of so many is resized.
std::vector<int64_t> SampleFrames(const Config& config, const Video& video);
ImageSize ResizedFrame(const Config& config, ImageSize size, int64_t frames);

}  // namespace weft
