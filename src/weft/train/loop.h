#pragma once

#include "weft/report/progress.h"
#include "weft/train/hooks.h"
#include "weft/train/inputs.h"

namespace weft {

// Takes steps from the folder's first on, evaluating and saving. Every process calls it, and all stop after the
// same step.
RunOutcome RunLoop(const Config& config, const RunFolder& folder, Inputs inputs, TrainStep& step, Backend& backend,
                   Stopwatch start, const TrainHooks& hooks);

}  // namespace weft
