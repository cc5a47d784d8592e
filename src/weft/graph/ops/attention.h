#pragma once

#include "weft/graph/op.h"

namespace weft {

// The keys that each query sees, as indices first <= j < end: int32 [batch, queries]. A causal mask, packed documents,
// a sliding window and a partly filled cache are all ranges, and a kernel skips what lies outside them.
struct KeyRange {
  Tensor first, end;

  // If given, a query sees only the blocks of its range for which this is not zero: int32 [batch, queries, heads or 1,
  // blocks]. A block starts at `first`, so key j is in block (j - first % block) / block.
  Tensor chosen;
  int64_t block = 0;
};

// Its `chosen` for single keys, int32 [batch, queries, heads or 1, n], at `places`, int32 [batch, queries, n] or [n].
Tensor ChosenKeys(const KeyRange& range, const Tensor& places);

struct AttentionOptions {
  float scale = 1;
  float soft_cap = 0;  // On the scaled scores; 0 for none.

  // A promise about the ranges, for kernels that know only such masks: query i sees the keys up to i from the start of
  // its document, or the last `window` of them (0 for all).
  bool causal = false;
  int64_t window = 0;

  int64_t block = 0;  // Above 0, the op has a KeyRange's `chosen` after all its other inputs, and so has its gradient.
};

// Inputs: q, k, v, first, end. Outputs: the context, and each query's log-sum-exp for the gradient's kernel.
struct AttentionOp final : Op {
  static constexpr int kInputs = 5;
  static constexpr int kDifferentiable = 3;
  static constexpr float kMasked = -1e30F;
  explicit AttentionOp(AttentionOptions options) : options(options) {}
  std::string_view Name() const override { return "attention"; }
  Types Infer(const Tensors& inputs) const override;
  Tensors Define(const Tensors& inputs) const override;
  Linearized Linearize(const Tensors& inputs, const std::vector<bool>& active) const override;

  // From the inputs, the cotangent and both outputs. Given the outputs over more keys, it is these keys' share.
  Tensors DefineGradient(const Tensors& inputs) const;

  Tensors Gradients(const Tensors& inputs, const Tensor& cotangent, const Tensors& outputs) const;

  AttentionOptions options;
};

// Both outputs of attention, had each head h one more key, whose score is sinks[h] and whose value is zero.
Tensors AddSinks(const Tensors& outputs, const Tensor& sinks);

// Inputs: those of AttentionOp, and then the sinks. It is an op only for the sake of its gradient.
struct SinkAttentionOp final : Op {
  explicit SinkAttentionOp(AttentionOptions options) : plain(options) {}
  std::string_view Name() const override { return "sink_attention"; }
  Types Infer(const Tensors& inputs) const override;
  Tensors Define(const Tensors& inputs) const override;
  Linearized Linearize(const Tensors& inputs, const std::vector<bool>& active) const override;
  AttentionOp plain;
};

// q is [batch, queries, heads, size]; k and v are [batch, keys, kv heads, size], though v may have a size of its own,
// and head h reads kv head h / (heads / kv heads). Scores and softmax are in float32. A query that sees no key gives
// zeros. Remat knows the result as "context".
Tensor Attention(const Tensor& q, const Tensor& k, const Tensor& v, const KeyRange& range, AttentionOptions options,
                 const Tensor& sinks = {});

// Each query's product with every key of its row: float32 [batch, queries, heads, keys].
Tensor AllScores(const Tensor& q, const Tensor& k);

// The largest scaled score that each query sees, before any cap: float32 [batch, queries, heads]. It has no gradient.
Tensor LargestScores(const Tensor& q, const Tensor& k, const KeyRange& range, AttentionOptions options);

}  // namespace weft
