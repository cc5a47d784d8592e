#pragma once

#include "weft/config/config.h"
#include "weft/train/step.h"

// What a run prints. Where MaxText has such a line, it is MaxText's, so that scripts which read its logs read these.
namespace weft {

void LogPlan(const Config& config, const TrainStep& step, const Backend& backend);
void LogStep(int64_t step, const Metrics& metrics);
void LogProfiledStep(int64_t step, const Metrics& metrics);  // Without its speed.
void LogEvaluation(int64_t step, const Metrics& metrics);
void LogProfile(std::vector<OpTime> times, int64_t steps);

}  // namespace weft
