#pragma once

#include "weft/media/video.h"

// From pixels to the patches that a tower reads.
namespace weft {

Medium SeeImage(const Config& config, const Image& image, Detail detail);
Medium SeeVideo(const Config& config, const Video& video, Detail detail);

}  // namespace weft
