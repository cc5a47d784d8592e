#pragma once

#include "weft/config/config.h"
#include "weft/graph/ops/cross_entropy.h"

// A way to train is a loss on rows of tokens. The step around it accumulates, differentiates, shards and evaluates it.
namespace weft {

struct Pass;

// The columns of a Batch, or of one part of it under gradient accumulation.
struct Columns {
  Tensor inputs, targets, positions, segments, scored;
  Tensors extras;
};

// Counts over the step's whole batch, as float32 scalars of at least 1.
struct Totals {
  Tensor tokens;     // That are scored.
  Tensor sequences;  // Segments with a scored token.
};

// float32 scalars that add up over the parts of a batch: a mean is a sum over these rows, divided by one of the Totals.
struct Terms {
  Tensor loss;
  std::map<std::string, Tensor> metrics;  // By their full names, as in "dpo/accuracy".
};

// A model's pass over the rows.
struct Forward {
  Head head;
  Tensors features;  // If asked for, the output of each attention layer.
};

// The models that a loss may read, each at most once. Only the policy has gradients and dropout.
class Models {
 public:
  virtual ~Models() = default;
  virtual Pass& pass() = 0;  // What each will see of the rows, which a method may narrow first.
  virtual Forward Policy(bool with_features = false) = 0;
  virtual Forward Reference() = 0;  // The policy as it was when the run began.
  virtual Forward Teacher(bool with_features) = 0;
};

struct Method {
  // `step` is an int32 scalar that counts from 1, and is empty in an evaluation.
  Terms (*terms)(const Config&, Models&, const Columns&, const Totals&, const Tensor& step);

  // Batch::extras, each as the type of what one token has.
  Types extras;

  // The loss is a mean over sequences and not over tokens, which tells an evaluation how to weigh its batches.
  bool by_sequence = false;

  // A batch often leaves its last parts of gradient accumulation empty, and the step is to skip those.
  bool ends_early = false;
};

Method LanguageMethod();
Method PreferenceMethod();
Method GrpoMethod();

// Makes it the method of objective=NAME. Call it before any config is read.
void RegisterObjective(const std::string& name, Method method);

// The one that the config selects.
Method MethodOf(const Config& config);

}  // namespace weft
