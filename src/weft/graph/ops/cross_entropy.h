#pragma once

#include "weft/graph/op.h"

namespace weft {

struct LogitOptions {
  bool tied = false;  // The table is [vocabulary, width], not [width, vocabulary].
  float scale = 1;
  float soft_cap = 0;
};

// The output projection, not yet computed: a loss never needs all of its logits at once.
struct Head {
  Tensor hidden;  // [batch, length, width]
  Tensor table;   // Rounded to the dtype of `hidden` for the product.
  LogitOptions options;
};

// float32 [batch, length, vocabulary]
Tensor Logits(const Head& head);

// Inputs: hidden, table, targets, weights. Outputs: the fields of Loss and then, `with_gradients`, the gradients of
// the total for hidden and (in float32) the table. Making them here spares computing the logits twice.
// A token of weight 0 gets zeros, so a kernel need not project it.
struct CrossEntropyOp final : Op {
  CrossEntropyOp(LogitOptions options, float z_loss, bool with_gradients)
      : options(options), z_loss(z_loss), with_gradients(with_gradients) {}
  std::string_view Name() const override { return "linear_cross_entropy"; }
  Types Infer(const Tensors& inputs) const override;
  Tensors Define(const Tensors& inputs) const override;
  Linearized Linearize(const Tensors& inputs, const std::vector<bool>& active) const override;

  // For each token and each entry of the table.
  double FlopsPerEntry() const { return !with_gradients ? 2 : frozen_table ? 4 : 6; }

  LogitOptions options;
  float z_loss;
  bool with_gradients;
  bool frozen_table = false;  // Its gradient is left out.
  bool by_token = false;      // Each token's cross entropy has a gradient, in place of the total.
};

struct Loss {
  Tensor total;          // The sum of weights * (cross_entropy + z). Only this has a gradient.
  Tensor cross_entropy;  // For each token.
  Tensor z;              // For each token: z_loss * logsumexp^2.
};

// `targets` (int32) and `weights` (float32, which get no gradient) are [batch, length].
Loss CrossEntropy(const Head& head, const Tensor& targets, const Tensor& weights, float z_loss = 0);

// float32 [batch, length]: that of each target where int32 `scored` is 1, and else 0. Any function of them can be
// differentiated, at the price of computing the logits again.
Tensor LogProbabilities(const Head& head, const Tensor& targets, const Tensor& scored);

}  // namespace weft
