#pragma once

#include "weft/pretrained/pretrained.h"

namespace weft {

// The weights in a folder of MaxText's arrays, which must be those of the model that `config` describes.
std::unique_ptr<Pretrained> OpenOrbaxModel(const Path& tree, const Config& config);

}  // namespace weft
