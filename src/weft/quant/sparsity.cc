#include "weft/quant/sparsity.h"

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/source.h"

namespace weft {

bool IsProjection(const Weight& weight) {
  return weight.name.ends_with("/kernel") && !weight.name.ends_with("/logits_dense/kernel") &&
         !weight.name.ends_with("/gate/kernel") && !weight.name.ends_with("/shared_expert_gate/kernel") &&
         !weight.name.ends_with("/conv1d/kernel") && !weight.name.ends_with("/conv/kernel");
}

bool IsPlainProjection(const Weight& weight) {
  const auto has = [&](std::string_view part) { return weight.name.find(part) != std::string::npos; };
  return IsProjection(weight) && !has("/wkv_b/") && !has("/o_a_proj/") && !has("/indexer/") && !has("mtp_block/") &&
         !has("_encoder/");
}

Tensor Survivors(const Config& config, const Tensor& kernel) {
  const int64_t m = config.weight_sparsity_m;
  Require<UsageError>(m > 0 && kernel.size(-1) % m == 0,
                      "weight_sparsity_m is {}, and must divide the last axis of each kernel, which is {} in {}", m,
                      kernel.size(-1), kernel.node().layer);
  Shape groups = kernel.shape();
  groups[kernel.Dimension(-1)] /= m;
  groups.push_back(m);
  const Tensor magnitude = Reshape(Max(kernel, -kernel), groups);
  const Tensor place = Iota({m}, 0);
  Tensor ahead;
  for (int64_t i = 0; i < m; ++i) {
    const Tensor other = Slice(magnitude, -1, i, i + 1);
    const Tensor wins = Less(magnitude, other) + Equal(magnitude, other) * Less(static_cast<double>(i), place);
    ahead = ahead ? ahead + wins : wins;
  }
  return Reshape(Less(ahead, static_cast<double>(config.weight_sparsity_n)), kernel.shape());
}

Tensor Prune(const Config& config, const Tensor& kernel) {
  return config.weight_sparsity_n == 0 ? kernel : Select(Survivors(config, kernel), kernel, 0);
}

}  // namespace weft
