#include "weft/train/side_effects.h"

#include "weft/graph/ops/elementwise.h"

namespace weft {

std::map<std::string, Tensor> SideTerms(const std::vector<SideLoss>& losses, const Tensor& segments,
                                        const Tensor& scored) {
  std::map<std::string, double> layers;
  for (const SideLoss& loss : losses) layers[loss.name] += static_cast<double>(loss.sum.count());
  std::map<std::string, Tensor> terms;
  for (const SideLoss& loss : losses) {
    const Tensor count = Max(Cast(loss.count ? loss.count(segments, scored) : SumAll(scored), kF32), 1);
    const Tensor own = SumAll(loss.sum) / (loss.averaged ? count * layers[loss.name] : count);
    Tensor& term = terms[loss.name];
    term = term ? term + own : own;
  }
  return terms;
}

std::map<std::string, Tensor> UseStatistics(const Variables& variables, const Tensors& gradients, Update& update) {
  const Weights& weights = variables.weights;
  StepEffects effects;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (gradients[i] || !weights[i].learned) effects.weights[weights[i].name] = update.weights[i];
  }
  for (const Statistic& statistic : variables.statistics) statistic.use(statistic.value, effects);
  for (size_t i = 0; i < weights.size(); ++i) {
    const auto changed = effects.weights.find(weights[i].name);
    if (changed == effects.weights.end() || changed->second == update.weights[i]) continue;
    const Tensor next = Cast(changed->second, update.weights[i].dtype());
    update.weights[i] = update.skipped ? Select(Less(0, update.skipped), update.weights[i], next) : next;
  }
  return effects.metrics;
}

}  // namespace weft
