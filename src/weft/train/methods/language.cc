// Next-token prediction. Fine-tuning on conversations differs only in which tokens its data scores.

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/reduce.h"
#include "weft/nn/pass.h"
#include "weft/train/methods/method.h"

namespace weft {
namespace {

Terms NextToken(const Config& config, Models& models, const Columns& rows, const Totals& totals,
                const Tensor& /*step*/) {
  const Tensor weights = Cast(rows.scored, kF32) / totals.tokens;
  models.pass().targets = rows.targets;
  models.pass().scored = rows.scored;
  const Loss loss =
      CrossEntropy(models.Policy().head, rows.targets, weights, static_cast<float>(config.z_loss_multiplier));
  return {loss.total, {{"learning/lm_loss", loss.total}, {"learning/z_loss", SumAll(weights * loss.z)}}};
}

}  // namespace

Method LanguageMethod() { return {NextToken}; }

}  // namespace weft
