#pragma once

#include "weft/pretrained/pretrained.h"
#include "weft/runtime/backend.h"

namespace weft {

// The weights for UsePacked, as the config's serve_ keys say. Without those, floats are packed for the CPU and left
// plain for an accelerator. It holds one plain weight at a time, and saves the result to save_quantized_params_path.
NamedArrays LoadServed(const Config& config, const Pretrained& model, const Backend& backend);

// The same, but plain unless a key asks otherwise. Products of many rows gain nothing from packed floats.
NamedArrays LoadScored(const Config& config, const Pretrained& model);

// The config to trace for those weights. A base in lora_weight_qtype is widened on its way to being packed.
Config AsLoaded(Config config, const NamedArrays& weights);

}  // namespace weft
