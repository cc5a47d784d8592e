#pragma once

#include "weft/rl/rollouts.h"
#include "weft/train/inputs.h"

// What a run with use_grpo reads: its own model's completions.
namespace weft {

// Takes MaxText's dataset_name for a data set on the hub, if no other key names data.
void ImplyRlData(Config& config);

// Unless dtype is set, the CPU computes in float32, in which the sampler and the trainer agree closely.
void ChooseRlDtype(Config& config, const RunFolder& folder, const Backend& backend);

// As OpenInputs. It chooses the unset lengths, rows and steps.
Inputs OpenRlInputs(Config& config, const RunFolder& folder, const Pretrained* start, Backend& backend,
                    std::map<std::string, std::string> fingerprints);

}  // namespace weft
