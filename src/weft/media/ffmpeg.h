#pragma once

#include <string>

#include "weft/media/video.h"

// Files on a disk, through the ffmpeg program on the PATH. Each throws an Error that says so if there is none.
namespace weft {

Video OpenWithFfmpeg(const Path& file);

// The start of its first sound track, as the bytes of a file that DecodeSound reads.
std::string SoundWithFfmpeg(const Path& file, double most_seconds);

}  // namespace weft
