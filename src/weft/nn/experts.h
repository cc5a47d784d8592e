#pragma once

#include "weft/nn/layers.h"
#include "weft/nn/router.h"

// Mixtures of experts. Like the other layers, each takes and returns [batch, length, width].
namespace weft {

struct ExpertsOptions {
  RouterOptions router;
  int64_t width = 0;                     // Each expert's hidden width.
  std::vector<std::string> activations;  // Two: the first branch gates the second.
  bool bias = false;
  bool weighs_inputs = false;  // The router's weight multiplies an expert's input, and not its output.
  bool expert_scales = false;  // Each expert has a learned factor on that weight.

  // If set, it makes the hidden value from the two branches, in place of the activations.
  std::function<Tensor(const Tensor& gate, const Tensor& up)> hidden;

  bool fused = false;       // The two input projections are one weight.
  bool float32 = false;     // As in an MLP.
  bool float32_sum = true;  // Of a token's experts.
};

// The weighted sum of each token's experts.
Tensor Experts(const Scope& scope, const Tensor& x, const Routing& routing, const ExpertsOptions& options);

// The same, routed by x itself.
Tensor Experts(const Scope& scope, const Pass& pass, const Tensor& x, const ExpertsOptions& options);

// Routed experts in "MoeBlock_0" plus, if it has a width, the MLP "shared_experts" that every token passes.
Tensor RoutedAndShared(const Scope& scope, const Pass& pass, const Tensor& x, const ExpertsOptions& routed,
                       const MlpOptions& shared);

// The same as Qwen has it: "routed_experts", plus "shared_expert" times the sigmoid of "shared_expert_gate".
Tensor RoutedAndGatedShared(const Scope& scope, const Pass& pass, const Tensor& x, const ExpertsOptions& routed,
                            const MlpOptions& shared);

}  // namespace weft
