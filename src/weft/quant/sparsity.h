#pragma once

#include "weft/config/config.h"
#include "weft/nn/weights.h"

namespace weft {

// Whether the weight is a kernel that quantization and sparsity act on. The embedding and the head are not.
bool IsProjection(const Weight& weight);

// Those of them that every pass uses in one plain product, and that so can be quantized, pruned and packed.
bool IsPlainProjection(const Weight& weight);

// int32: ones at the weight_sparsity_n largest of every weight_sparsity_m along the kernel's last axis. Of equal ones
// the earlier stays.
Tensor Survivors(const Config& config, const Tensor& kernel);

// The kernel with only those. The others are zero, and get no gradient.
Tensor Prune(const Config& config, const Tensor& kernel);

}  // namespace weft
