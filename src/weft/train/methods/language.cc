// Next-token prediction. Fine-tuning on conversations differs only in which tokens its data scores.

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/ranking.h"
#include "weft/graph/ops/reduce.h"
#include "weft/nn/pass.h"
#include "weft/train/methods/method.h"

namespace weft {
namespace {

// CrossEntropy in the dtype of the head, as cast_logits_to_fp32=false asks.
Loss RoundedCrossEntropy(const Head& head, const Tensor& targets, const Tensor& weights, float z_loss) {
  const Tensor logits = Cast(Logits(head), head.hidden.dtype());
  const Tensor top = StopGradient(MaxOver(logits, 2));
  const Tensor log_sum = top + Ln(Sum(Exp(logits - top), 2));
  const Tensor cross_entropy = Cast(Squeeze(log_sum - TakeAlong(logits, ExpandDims(targets, 2)), 2), kF32);
  const Tensor z = Cast(Squeeze(z_loss * log_sum * log_sum, 2), kF32);
  return {SumAll(weights * (cross_entropy + z)), cross_entropy, z};
}

Terms NextToken(const Config& config, Models& models, const Columns& rows, const Totals& totals,
                const Tensor& /*step*/) {
  const Tensor weights = Cast(rows.scored, kF32) / totals.tokens;
  models.pass().targets = rows.targets;
  models.pass().scored = rows.scored;
  const Loss loss = (config.cast_logits_to_fp32 ? CrossEntropy : RoundedCrossEntropy)(
      models.Policy().head, rows.targets, weights, static_cast<float>(config.z_loss_multiplier));
  return {loss.total, {{"learning/lm_loss", loss.total}, {"learning/z_loss", SumAll(weights * loss.z)}}};
}

}  // namespace

Method LanguageMethod() { return {NextToken}; }

}  // namespace weft
