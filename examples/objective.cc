// A new objective: focal loss (arXiv:1708.02002), which weighs a token less the better it is predicted.
// The program is the whole of `weft`, with objective=focal besides:
//
//   objective train CONFIG.yml objective=focal train_files=...
//   objective sft MODEL objective=focal train_files=...
//
// Gradients, accumulation, sharding and evaluation need no code.

#include <weft/extend.h>

using namespace weft;  // NOLINT(google-build-using-namespace)

namespace {

// `rows` may be only a part of the batch, so a mean is a sum over them, divided by a count of the whole.
Terms FocalLoss(const Config& /*config*/, Models& models, const Columns& rows, const Totals& totals,
                const Tensor& /*step*/) {
  const auto mean = [&](const Tensor& x) { return SumAll(Cast(rows.scored, kF32) * x) / totals.tokens; };
  const Tensor log_p = LogProbabilities(models.Policy().head, rows.targets, rows.scored);
  const Tensor doubt = 1 - Exp(log_p);
  return {.loss = mean(doubt * doubt * -log_p),
          .metrics = {{"learning/lm_loss", mean(-log_p)},  // Perplexity follows from this one.
                      {"focal/doubt", mean(doubt)}}};
}

}  // namespace

int main(int argc, char** argv) {
  RegisterObjective("focal", {.terms = FocalLoss});
  return RunCommandLine(argc, argv);
}
