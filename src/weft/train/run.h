#pragma once

#include "weft/config/config.h"
#include "weft/train/hooks.h"

namespace weft {

// Starts or resumes the run that the config names.
RunOutcome Train(Config config, const TrainHooks& hooks = {});

}  // namespace weft
