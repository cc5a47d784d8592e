#pragma once

#include "weft/config/config.h"
#include "weft/graph/ops/cross_entropy.h"
#include "weft/nn/scope.h"
#include "weft/quant/delayed_scale.h"

namespace weft {

// What only a pass that trains has.
struct QuantizedStep {
  Tensor number;  // An int32 scalar. Without it nothing is rounded stochastically.

  // Parameters that Quantize declares, by name. Differentiate by each `scale` to get the magnitude for its history.
  std::map<std::string, DelayedScale> scales;

  // The masks of sparsity that outlast a step, which Quantize declares too.
  std::map<std::string, State> masks;
};

// A traced model with the config's quantization and sparsity in every projection, those behind the variables' states
// too. Without a step it cannot be differentiated.
Head Quantize(const Config& config, Variables& variables, Head head, QuantizedStep* step = nullptr);

}  // namespace weft
