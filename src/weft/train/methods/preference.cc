// DPO (arXiv:2305.18290) and ORPO (arXiv:2403.07691). A pair is two segments of a row: the chosen, then the rejected.

#include "weft/graph/ops/activation.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/reduce.h"
#include "weft/train/methods/method.h"
#include "weft/train/methods/segments.h"

namespace weft {
namespace {

// A number for each answer of every place that a pair could have.
struct Pairs {
  Tensor chosen, rejected;
};

Pairs SumByAnswer(const Tensor& x, const Columns& rows) {
  const Tensor sums = SumBySegment(x, rows.segments);
  const Tensor both = Reshape(sums, {sums.size(0), sums.size(1) / 2, 2});
  return {Slice(both, 2, 0, 1), Slice(both, 2, 1, 2)};
}

Pairs LogProbabilitiesOf(const Forward& model, const Columns& rows) {
  return SumByAnswer(LogProbabilities(model.head, rows.targets, rows.scored), rows);
}

// log(p / (1 - p)). A certain answer would have no finite odds.
Tensor LogOdds(const Tensor& log_p) { return log_p - Ln(Max(1 - Exp(log_p), 1e-6)); }

Terms Prefer(const Config& c, Models& models, const Columns& rows, const Totals& totals, const Tensor& /*step*/) {
  const Pairs lengths = SumByAnswer(Cast(rows.scored, kF32), rows);
  const Tensor weights = Cast(Less(0, lengths.chosen), kF32) * 2 / totals.sequences;
  const auto mean = [&](const Tensor& x) { return SumAll(weights * Cast(x, kF32)); };
  const auto disagreement = [&](const Tensor& logit) {
    return (1 - c.dpo_label_smoothing) * Softplus(-logit) + c.dpo_label_smoothing * Softplus(logit);
  };

  // The reference runs first, while no activations are held.
  const Pairs reference = c.algo == "dpo" ? LogProbabilitiesOf(models.Reference(), rows) : Pairs();
  const Pairs policy = LogProbabilitiesOf(models.Policy(), rows);
  const Pairs per_token{policy.chosen / Max(lengths.chosen, 1), policy.rejected / Max(lengths.rejected, 1)};

  Pairs rewards;
  Tensor losses;
  if (c.algo == "dpo") {
    rewards = {c.dpo_beta * (policy.chosen - reference.chosen), c.dpo_beta * (policy.rejected - reference.rejected)};
    losses = disagreement(rewards.chosen - rewards.rejected);
  } else {
    rewards = {c.orpo_lambda * per_token.chosen, c.orpo_lambda * per_token.rejected};
    losses = c.orpo_lambda * disagreement(LogOdds(per_token.chosen) - LogOdds(per_token.rejected)) - per_token.chosen;
  }
  return {mean(losses),
          {{"learning/lm_loss", -mean(per_token.chosen)},
           {"rewards/accuracy", mean(Less(rewards.rejected, rewards.chosen))},
           {"rewards/chosen", mean(rewards.chosen)},
           {"rewards/rejected", mean(rewards.rejected)},
           {"rewards/margin", mean(rewards.chosen - rewards.rejected)},
           {"log_probs/accuracy", mean(Less(per_token.rejected, per_token.chosen))},
           {"log_probs/chosen", mean(policy.chosen)},
           {"log_probs/rejected", mean(policy.rejected)}}};
}

}  // namespace

Method PreferenceMethod() { return {.terms = Prefer, .by_sequence = true}; }

}  // namespace weft
