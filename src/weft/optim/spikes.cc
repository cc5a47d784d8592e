#include "weft/optim/spikes.h"

#include <algorithm>

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/source.h"

namespace weft {

SpikeVerdict JudgeStep(const SpikeOptions& options, const Tensor& loss, const Tensor& gradient_norm) {
  const auto interval = static_cast<double>(options.interval);
  const Tensor seen = Parameter({kF32, {1}});
  const Tensor taken = Parameter({kF32, {1}});
  const Tensor finite = Less(loss + gradient_norm, 3e38);  // Neither is ever negative, and NaN is not less.
  const Tensor place = Iota({options.interval}, 0);
  const Tensor filled = Less(Cast(place, kF32), seen);
  const Tensor count = Min(Reshape(seen, {}), interval);
  const Tensor is_next = finite * Equal(place, Remainder(Cast(seen, kI32), interval));

  SpikeVerdict verdict{.count = Reshape(taken, {}) + 1};
  const auto spikes = [&](std::string_view name, const Tensor& value) {
    const Tensor history = Parameter({kF32, {options.interval}});
    verdict.slots.push_back({name, -1, history, Select(is_next, value, history)});
    const Tensor mean = SumAll(history) / Max(count, 1);
    const Tensor squares = SumAll(Select(filled, (history - mean) * (history - mean), 0));
    return Less(options.deviations * Sqrt(squares / Max(count - 1, 1)), value - mean);
  };
  const Tensor high_loss = spikes("spikes/losses", loss);
  const Tensor high = Max(high_loss, spikes("spikes/gradient_norms", gradient_norm));
  const Tensor young = Less(count + 1, static_cast<double>(std::max<int64_t>(2, options.interval / 2)));
  verdict.usual = finite * Max(young, 1 - high);
  verdict.slots.push_back({"spikes/steps_seen", -1, seen, seen + Cast(finite, kF32)});
  verdict.slots.push_back({"spikes/steps_taken", -1, taken, taken + Cast(verdict.usual, kF32)});
  return verdict;
}

}  // namespace weft
