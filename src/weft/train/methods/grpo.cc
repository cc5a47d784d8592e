// GRPO (arXiv:2402.03300), with DAPO's higher clip (arXiv:2503.14476) and GSPO's ratio (arXiv:2507.18071).
#include "weft/graph/autodiff.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/source.h"
#include "weft/nn/axes.h"
#include "weft/nn/pass.h"
#include "weft/rl/groups.h"
#include "weft/train/methods/method.h"
#include "weft/train/methods/segments.h"

namespace weft {
namespace {

constexpr double kLargestLogRatio = 20;  // Keeps one stray token from making the loss infinite.

// As the sampler sees them.
Tensor Tempered(const Config& c, Head head, const Columns& rows) {
  head.options.scale /= static_cast<float>(c.decode_sampling_temperature);
  head.options.soft_cap /= static_cast<float>(c.decode_sampling_temperature);
  return LogProbabilities(head, rows.targets, rows.scored);
}

// A token sees its own segment, and the prompt with which its group begins: the segment in which nothing is scored.
Pass OverGroups(Pass pass, const Columns& rows, const Tensor& scored_in_segment) {
  const auto of_keys = [](const Tensor& x) { return ExpandDims(ExpandDims(x, 1), 1); };
  const Tensor own = Equal(ExpandDims(ExpandDims(rows.segments, 2), 2), of_keys(rows.segments));
  const Tensor first = RunningMax(Select(rows.positions, 0, Iota(rows.positions.shape(), 1)), 1);
  pass.keys.first = first.WithAxes(axes::Tokens());
  pass.causal = false;
  return pass.Choosing(Max(own, of_keys(Less(scored_in_segment, 0.5))), 1);
}

Terms GrpoTerms(const Config& c, Models& models, const Columns& rows, const Totals& totals, const Tensor& /*step*/) {
  const Tensor scored = Cast(rows.scored, kF32);
  const auto completion_sum = [&](const Tensor& x) {
    return SpreadOverSegments(SumBySegment(x, rows.segments), rows.segments);
  };
  const auto token_mean = [&](const Tensor& x) { return SumAll(StopGradient(x) * scored) / totals.tokens; };
  const Tensor scored_in_segment = completion_sum(scored);
  const Tensor length = Max(scored_in_segment, 1);

  if (SharesPrompts(c)) models.pass() = OverGroups(models.pass(), rows, scored_in_segment);
  const Tensor policy = Tempered(c, models.Policy().head, rows);
  const Tensor gap = StopGradient(policy) - rows.extras[kSampledLogProbs];

  // On the weights that sampled, the ratio is 1 by right, and the gap is only rounding.
  Tensor log_ratio = policy - StopGradient(policy);
  if (c.num_iterations > 1 || c.off_policy_steps > 0) {
    log_ratio = log_ratio + Clamp(c.loss_algo == "grpo" ? gap : completion_sum(gap) / length, kLargestLogRatio);
  }
  const Tensor ratio = Exp(log_ratio);
  const Tensor& advantage = rows.extras[kAdvantages];
  const double high = 1 + (c.epsilon_high < 0 ? c.grpo_epsilon : c.epsilon_high);
  const Tensor bounded = Min(Max(StopGradient(ratio), 1 - c.grpo_epsilon), high);
  const Tensor clipped = Less(bounded * advantage, StopGradient(ratio) * advantage);
  Tensor loss = -Select(clipped, bounded, ratio) * advantage;

  Terms terms{.metrics = {{"rl/clipped", token_mean(Cast(clipped, kF32))}, {"rl/log_prob_gap", token_mean(Abs(gap))}}};
  if (c.grpo_beta > 0) {
    const Tensor reference = Tempered(c, models.Reference().head, rows);
    const Tensor distance = Min(StopGradient(reference) - policy, kLargestLogRatio);
    const Tensor divergence = Exp(distance) - distance - 1;
    loss = loss + c.grpo_beta * divergence;
    terms.metrics["rl/kl"] = token_mean(divergence);
  }
  if (c.loss_agg_mode == "sequence-mean-token-mean") loss = loss / length;
  terms.loss = SumAll(loss * scored) / (c.loss_agg_mode == "token-mean" ? totals.tokens : totals.sequences);
  return terms;
}

}  // namespace

Method GrpoMethod() { return {.terms = GrpoTerms, .extras = {{kF32}, {kF32}}, .ends_early = true}; }

}  // namespace weft
