#pragma once

#include "weft/base/pattern.h"
#include "weft/config/config.h"
#include "weft/nn/weights.h"
#include "weft/optim/optimizer.h"

// What the config says about how each weight is trained. A pattern that matches no weight is a UsageError.
namespace weft {

// For each weight, whether its name matches one of the key's patterns.
std::vector<bool> Matching(std::string_view key, const Strings& patterns, const Weights& weights,
                           Extent extent = Extent::kAnywhere);

std::vector<bool> Trainable(const Config& config, const Weights& weights);

OptimizerOptions OptimizerOf(const Config& config, const Weights& weights);

}  // namespace weft
