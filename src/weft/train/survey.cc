#include "weft/train/survey.h"

#include <algorithm>
#include <utility>

#include "weft/hardware/estimate.h"
#include "weft/sharding/strategy.h"
#include "weft/train/evaluator.h"
#include "weft/train/media_columns.h"
#include "weft/train/recipes.h"
#include "weft/train/step.h"

namespace weft {

Survey SurveyTraining(const Config& config, Backend& backend) {
  const auto planner = MakePlanningBackend(config.device_count, config.slice_count);
  const bool accelerator = backend.compiles_slowly();
  Backend& judge = accelerator ? *planner : backend;
  const TrainStep step(config, judge);
  const int64_t evaluation =
      config.eval_interval > 0 && !config.use_grpo ? Evaluator(config, judge).executable().working_bytes() : 0;
  int64_t working = std::max(step.working_bytes(), evaluation);
  for (const Tensor& input : step.function().parameters) {
    if (input.dtype() == kI32 && input.node().layer.empty()) working += input.type().bytes();  // The batch.
  }
  // Its media come last, before the rate and the count.
  const size_t media = MediaColumnTypes(config).size();
  for (const Tensor& input : std::span(step.function().parameters).last(media + 2).first(media)) {
    if (input.dtype() != kI32) working += input.type().bytes();
  }

  Footprint memory{.weights = step.weight_bytes(), .optimizer = step.state_bytes() - step.weight_bytes()};
  const Strategy strategy(config);
  const std::vector<bool> trainable = Trainable(config, step.weights());
  for (size_t i = 0; i < trainable.size(); ++i) {
    const Weight& weight = step.weights()[i];
    if (!trainable[i]) continue;
    memory.gradients +=
        ShardType(strategy.mesh, weight.parameter.type(), UpdateSharding(config, strategy, weight)).bytes();
  }
  memory.gradients = std::min(memory.gradients, working);
  memory.activations = working - memory.gradients;
  if (accelerator && config.parameter_memory_host_offload) memory.offloaded += std::exchange(memory.weights, 0);
  if (accelerator && config.optimizer_memory_host_offload) memory.offloaded += std::exchange(memory.optimizer, 0);
  return {step.weights(), step.function(), memory};
}

}  // namespace weft
