#pragma once

#include <cstdint>
#include <span>

namespace weft {

struct SamplerOptions {
  bool greedy = true;
  double temperature = 1;
  int64_t top_k = 0;     // 0 for all.
  double nucleus_p = 1;  // Of the top k, before the temperature, as in MaxText.
};

// Picks a token. `uniform`, in (0, 1), is the only chance in it.
int32_t Sample(std::span<const float> logits, const SamplerOptions& options, double uniform);

}  // namespace weft
