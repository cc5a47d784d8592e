#pragma once

#include "weft/config/config.h"

namespace weft {

// Throws a UsageError that names each key that the model would ignore or lacks. It needs the final config: the
// family may come from loaded weights, so LoadConfig cannot tell.
void CheckModel(const Config& config);

// The most tokens that the model has positions for.
int64_t LongestContext(const Config& config);

// Throws if the model has no position for some of `length` tokens.
void CheckContext(const Config& config, int64_t length);

}  // namespace weft
