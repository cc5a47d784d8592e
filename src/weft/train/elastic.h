#pragma once

#include <span>
#include <string>

#include "weft/config/config.h"

namespace weft {

// Runs `weft train ARGS` in child processes, again after each failure, and returns the last one's status.
int Supervise(const Config& config, std::span<const std::string> args);

}  // namespace weft
