#pragma once

#include "weft/nn/pass.h"
#include "weft/quant/quantize.h"
#include "weft/train/methods/method.h"
#include "weft/train/objective.h"

namespace weft {

// Traces the models that a method asks for, on one part of a batch, and declares their weights.
class StepModels final : public Models {
 public:
  // Without a `step` the policy cannot be differentiated. Without `dropout_keys` [rows, 1] nothing is dropped.
  StepModels(const Config& config, Variables& variables, FixedModels& fixed, const Columns& rows, QuantizedStep* step,
             Tensor dropout_keys);

  Pass& pass() override { return pass_; }
  Forward Policy(bool with_features) override;
  Forward Reference() override;
  Forward Teacher(bool with_features) override;

 private:
  const Config& config_;
  Variables& variables_;
  FixedModels& fixed_;
  const Columns& rows_;
  QuantizedStep* step_;
  Tensor dropout_keys_;
  Pass pass_;
};

}  // namespace weft
