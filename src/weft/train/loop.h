#pragma once

#include "weft/report/progress.h"
#include "weft/train/inputs.h"

namespace weft {

// Takes steps from the folder's first on, evaluating and saving, and returns the program's exit status. Every process
// calls it, and all stop after the same step.
int RunLoop(const Config& config, const RunFolder& folder, Inputs inputs, TrainStep& step, Backend& backend,
            Stopwatch start);

}  // namespace weft
