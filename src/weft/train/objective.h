#pragma once

#include "weft/config/config.h"
#include "weft/data/batch.h"
#include "weft/nn/scope.h"
#include "weft/train/methods/method.h"

// The config's method of training, traced over a whole batch.
namespace weft {

// Parameters for the arrays of a Batch, in the order of ArraysOf.
Tensors BatchParameters(const Config& config, int64_t rows);
std::vector<Array> ArraysOf(const Batch& batch);
Columns ColumnsOf(const Tensors& columns);

// Models that a loss reads and no step changes. Each has no weights if the loss does without it.
struct FixedModels {
  Weights reference, teacher;
};

struct Objective {
  Tensor loss;
  Tensor count;  // Of what the loss is a mean over.
  Tensor scored_tokens;
  std::map<std::string, Tensor> metrics;
  FixedModels fixed;
  Tensors gradients;                    // For each of the variables' weights. A frozen one has none.
  std::map<std::string, State> states;  // What else a step changes, which no optimizer touches.
};

Objective TraceLoss(const Config& config, Variables& variables, const Tensors& batch);

// The same with gradients, accumulated over gradient_accumulation_steps parts of the batch. Each token's weight comes
// from the whole batch, so how it is split does not matter. With a `step` (an int32 scalar, from 1) it has dropout
// and the curriculum too. `first_row` (another) is the place of these rows in a larger batch.
Objective TraceGradients(const Config& config, Variables& variables, Tensors batch, const Tensor& step = {},
                         const Tensor& first_row = {});

}  // namespace weft
