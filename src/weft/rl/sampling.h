#pragma once

#include "weft/config/config.h"
#include "weft/inference/request.h"

// How completions are sampled.
namespace weft {

SamplingOptions SamplingToTrain(const Config& config);

// Throws a UsageError for any fault in eval_sampling_strategy or generation_configs.
SamplingOptions SamplingToEvaluate(const Config& config);

}  // namespace weft
