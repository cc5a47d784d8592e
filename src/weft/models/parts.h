#pragma once

#include "weft/config/config.h"
#include "weft/nn/experts.h"

// From the config to the options of the shared layers.
namespace weft {

struct Parts {
  NormOptions norm;
  SelfAttentionOptions attention;
  MlpOptions mlp;
  ExpertsOptions experts;
  MlpOptions shared_experts;
  double embedding_gain = 1;
  bool head_starts_at_zero = false;
};

// What the keys say, with the scores scaled at run time.
Parts UsualParts(const Config& config);

// The same, but in MaxText's form the scores' scale is in the query kernel, from its first values on.
Parts FoldedParts(const Config& config);

inline bool InTransformersForm(const Config& config) { return config.weight_form == "transformers"; }

// Whether a layer has experts in place of its MLP: those past the leading dense ones do, at each interleaving step.
inline bool HasExperts(const Config& c, int64_t layer) {
  return c.num_experts > 1 && layer >= c.first_num_dense_layers && (layer + 1) % c.interleave_moe_layer_step == 0;
}

// What the logits are multiplied by.
double LogitScale(const Config& config);

RotaryOptions RotaryOf(const Config& config);

// For the sliding layers of a model that also has global ones.
RotaryOptions LocalRotaryOf(const Config& config, bool scaled);

// The pass narrowed as attention_type and moba say.
Pass Narrowed(const Pass& pass, const Config& config);

// Applies the config's layers in cycles, and tells each its number in its cycle. Layers past the last whole cycle are
// not stacked.
Tensor RepeatPattern(const Scope& decoder, const Config& config, int64_t cycle, const Remat& remat, Tensor x,
                     const std::function<Tensor(const Scope& layer, int64_t member, const Tensor& x)>& layer);

// The same where the last layer of a cycle is global.
Tensor RepeatCycles(const Scope& decoder, const Config& config, int64_t cycle, const Remat& remat, Tensor x,
                    const std::function<Tensor(const Scope& layer, bool global, const Tensor& x)>& layer);

}  // namespace weft
