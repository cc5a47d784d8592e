#pragma once

#include "weft/models/hub_format.h"

namespace weft {

inline constexpr int64_t kGemma4Cycle = 6;  // Unless inhomogeneous_layer_cycle_interval says otherwise.

// transformers has one model for gemma4 and gemma4_small.
HubFormat Gemma4HubFormat();

}  // namespace weft
