#pragma once

#include <functional>
#include <span>

#include "weft/media/image.h"

namespace weft {

// Frames of one size, of which only those that are asked for are kept.
struct Video {
  using Sink = std::function<void(const Image&)>;

  ImageSize size;
  int64_t frames = 0;
  double rate = 0;  // Frames in a second. 0 for images, which have no times of their own.

  // Gives the frames of those indices, which rise, in turn.
  std::function<void(std::span<const int64_t> indices, const Sink&)> read;
};

// From a folder or a glob of images, a GIF, or a file that ffmpeg reads.
Video OpenVideo(const Path& path);

}  // namespace weft
