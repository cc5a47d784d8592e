#pragma once

#include "weft/config/config.h"
#include "weft/nn/weights.h"

namespace weft {

// Whether the weight is a kernel that quantization and sparsity act on. The embedding and the head are not.
bool IsProjection(const Weight& weight);

// Those of them that every pass uses in one plain product, and that so can be quantized, pruned and packed.
bool IsPlainProjection(const Weight& weight);

// The kernel with only the weight_sparsity_n largest of every weight_sparsity_m along its last axis. The others are
// zero, and get no gradient. Of equal ones the earlier stays.
Tensor Prune(const Config& config, const Tensor& kernel);

}  // namespace weft
