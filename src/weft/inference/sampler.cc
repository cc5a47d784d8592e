#include "weft/inference/sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "weft/base/error.h"

namespace weft {

int32_t Sample(std::span<const float> logits, const SamplerOptions& options, double uniform) {
  Require(std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); }),
          "the model's logits are not finite: its weights have diverged, or overflow the dtype. Try dtype=float32");
  const auto best = static_cast<int32_t>(std::ranges::max_element(logits) - logits.begin());
  if (options.greedy) return best;

  std::vector<int32_t> ids(logits.size());
  std::iota(ids.begin(), ids.end(), 0);
  if (options.top_k > 0 || options.nucleus_p < 1) {
    const int64_t count = options.top_k > 0 ? std::min(options.top_k, std::ssize(ids)) : std::ssize(ids);
    std::ranges::partial_sort(ids, ids.begin() + count, std::less(),
                              [&](int32_t id) { return std::pair(-logits[id], id); });
    ids.resize(count);
  }

  // The first place at which the ids so far hold `share` of the probability.
  const auto reach = [&](double share, double temperature) {
    std::vector<double> sums(ids.size());
    std::transform_inclusive_scan(ids.begin(), ids.end(), sums.begin(), std::plus(),
                                  [&](int32_t id) { return std::exp((logits[id] - logits[best]) / temperature); });
    return std::ranges::lower_bound(sums, share * sums.back()) - sums.begin();
  };
  if (options.nucleus_p < 1) {
    const float lowest = logits[ids[reach(options.nucleus_p, 1)]];
    std::erase_if(ids, [&](int32_t id) { return logits[id] < lowest; });
  }
  return ids[reach(uniform, options.temperature)];
}

}  // namespace weft
