#include "weft/nn/layer_metrics.h"

#include <fmt/format.h>

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/source.h"

namespace weft {

Statistic LayerMetrics(const Tensor& output, std::shared_ptr<const LayerNumbers> numbers) {
  const Tensor x = Cast(StopGradient(output), kF32);
  Tensors sums{Full({kF32}, static_cast<double>(x.count())), SumAll(x), SumAll(x * x), SumAll(Cast(Equal(x, 0), kF32))};
  for (Tensor& sum : sums) sum = Reshape(sum, {1});

  const auto report = [numbers = std::move(numbers)](const Tensor& whole, StepEffects& effects) {
    const Tensor rows = Reshape(whole, {std::ssize(*numbers), whole.size(-1)});
    const auto average = [&](int64_t column) { return Slice(rows, 1, column, column + 1) / Slice(rows, 1, 0, 1); };
    const auto publish = [&](std::string_view name, const Tensor& values) {
      for (int64_t i = 0; i < values.size(0); ++i) {
        effects.metrics[fmt::format("{}/layer_{:03}", name, (*numbers)[i])] = Reshape(Slice(values, 0, i, i + 1), {});
      }
    };
    const Tensor mean = average(1);
    const Tensor variance = average(2) - mean * mean;
    publish("activ_mean", mean);
    publish("activ_stdev", Sqrt(Select(Less(variance, 0), 0, variance)));  // A NaN stays one.
    publish("activ_fraction_zero", average(3));
  };
  return {.value = Concat(sums, 0), .use = report};
}

}  // namespace weft
