#pragma once

#include "weft/config/config.h"
#include "weft/graph/ops/cross_entropy.h"
#include "weft/nn/pass.h"

namespace weft {

// Traces the config's model on int32 tokens [batch, length], declaring its weights in `variables`.
Head TraceModel(const Config& config, Variables& variables, const Pass& given, const Tensor& tokens);

// The weights that it declares.
Weights ModelWeights(const Config& config);

// For a training step on one device, as MaxText counts them: recomputation is left out, and causal attention halved.
struct StepFlops {
  double weights = 0;
  double attention = 0;
  double total() const { return weights + attention; }
};
StepFlops CountFlops(const Config& config);

}  // namespace weft
