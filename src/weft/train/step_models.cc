#include "weft/train/step_models.h"

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/lora/adapted_model.h"
#include "weft/models/remat.h"
#include "weft/train/curriculum.h"
#include "weft/train/features.h"
#include "weft/train/media_columns.h"

namespace weft {
namespace {

Forward Trace(const Config& config, Variables& variables, const Pass& pass, const Tensor& tokens, QuantizedStep* step,
              bool with_features) {
  const Head head = TraceAdapted(config, variables, pass, tokens, step);
  return with_features ? WithFeatures(variables, head) : Forward{head};
}

Forward TraceFixed(const Config& config, Weights& weights, const Pass& pass, const Tensor& tokens, bool with_features) {
  Variables variables;
  Forward forward = Trace(config, variables, pass, tokens, nullptr, with_features);
  weights = std::move(variables.weights);
  return forward;
}

}  // namespace

StepModels::StepModels(const Config& config, Variables& variables, FixedModels& fixed, const Columns& rows,
                       QuantizedStep* step, Tensor dropout_keys)
    : config_(config),
      variables_(variables),
      fixed_(fixed),
      rows_(rows),
      step_(step),
      dropout_keys_(std::move(dropout_keys)),
      pass_(Pass::OverPackedRows(rows.positions, rows.segments, RematOf(config))) {
  pass_.media = MediaOf(config, rows.extras);
  pass_.evaluates = step == nullptr;
  if (step != nullptr && step->number) pass_ = AfterSteps(config, pass_, step->number - 1);
}

Forward StepModels::Policy(bool with_features) {
  Pass pass = pass_;
  if (dropout_keys_) {
    pass.dropout_key = ExpandDims(dropout_keys_, 2);
    pass.dropout_rate = config_.dropout_rate;
  }
  return Trace(config_, variables_, pass, rows_.inputs, step_, with_features);
}

Forward StepModels::Reference() {
  if (config_.lora_rank > 0) return {TraceBase(config_, variables_, pass_, rows_.inputs)};
  return TraceFixed(config_, fixed_.reference, pass_, rows_.inputs, false);
}

Forward StepModels::Teacher(bool with_features) {
  Require<UsageError>(config_.teacher_model != nullptr, "distillation needs a teacher. Name one with teacher=MODEL");
  return TraceFixed(*config_.teacher_model, fixed_.teacher, pass_, rows_.inputs, with_features);
}

}  // namespace weft
