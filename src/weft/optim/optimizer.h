#pragma once

#include <optional>

#include "weft/graph/ops/adamw.h"
#include "weft/optim/muon.h"
#include "weft/optim/spikes.h"

namespace weft {

// How one weight is updated: by AdamW or Muon, and with neither by plain SGD.
struct Recipe {
  std::optional<AdamWOptions> adamw;
  std::optional<MuonOptions> muon;
  double rate_factor = 1;
  std::optional<DType> mu_dtype;
  bool is_parameter = true;  // Else it does not count in the weights' norm.
};

struct OptimizerOptions {
  std::vector<Recipe> recipes;  // One for each weight.
  double clip_norm = 0;         // 0 for none.
  std::optional<SpikeOptions> spikes;
};

struct Update {
  Tensors weights;
  std::vector<Slot> slots;
  Tensors directions;                                    // For each weight, what Muon orthogonalizes, if anything.
  Tensor raw_gradient_norm, gradient_norm, weight_norm;  // Before clipping, after it, and after the update.
  Tensor skipped;                                        // 1 or 0, if spikes are watched for.
};

// Traces one update. A weight with no gradient is frozen, and has no slots. `loss`, `rate` and `count`, the number of
// this step from 1, are float32 scalars.
Update Optimize(const OptimizerOptions& options, const Tensors& weights, const Tensors& gradients, const Tensor& loss,
                const Tensor& rate, Tensor count);

}  // namespace weft
