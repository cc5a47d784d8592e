#pragma once

#include "weft/nn/pass.h"

// The layers that families share. Each takes and returns the residual stream, [batch, length, width].
namespace weft {

// Maps the features of x [batch, length, inputs...] to `outputs`. The result gets `axes`.
Tensor Dense(const Scope& scope, const Tensor& x, std::vector<Dim> inputs, const std::vector<Dim>& outputs,
             Initializer initializer, bool bias, Axes axes);

struct NormOptions {
  double epsilon = 1e-5;
  bool centered = false;  // LayerNorm, with its bias, and not RMSNorm.
  double offset = 0;      // The scale is the weight plus this.
  bool learned = true;    // Else it has no weight.
};

Tensor Norm(const Scope& scope, const Tensor& x, const NormOptions& options);

// x times a weight that is one number.
Tensor Gain(const Scope& scope, const Tensor& x, double initial);

struct SelfAttentionOptions {
  enum class Fusion : uint8_t { kNone, kHeadsInARow, kThreeWays };  // [E, H + 2K, D] and [E, 3, H, D]
  enum class Span : uint8_t { kNone, kEachHead, kAllHeads };

  int64_t query_heads = 0;
  int64_t kv_heads = 0;
  int64_t head_size = 0;
  int64_t output_width = 0;  // 0 for that of the input.
  double scale = 1;          // On the scores.
  double initial_query = 1;  // On the first values of the query's own kernel.
  double soft_cap = 0;
  bool qkv_bias = false;
  bool out_bias = false;
  Fusion fusion = Fusion::kNone;
  Span qk_norm = Span::kNone;
  NormOptions norm;
  bool learned_scale = false;   // `scale` is the first value of a weight.
  bool starts_at_zero = false;  // The last projection starts as zeros, and the first is uniform and half as large.
  bool sinks = false;           // Each head has a learned score that takes weight from the keys.
  bool output_gate = false;     // A query head is projected twice as wide, and its second half gates the context.
  bool keys_as_values = false;  // The two share one projection.
  std::optional<NormOptions> value_norm;
  Tensor query_gain;  // float32 [batch, length], if any.

  // If set, the layer leaves its keys and values here, or uses those of an earlier layer and projects none.
  KeysAndValues* shared = nullptr;

  // If set, it makes what is attended to from the layer's own values, [batch, length, kv heads, head size].
  std::function<Tensor(const Tensor&)> mix_values;
};

Tensor SelfAttention(const Scope& scope, const Pass& pass, const Tensor& x, const SelfAttentionOptions& options);

struct MlpOptions {
  int64_t width = 0;
  std::vector<std::string> activations;  // With two, the first branch gates the second.
  bool bias = false;
  bool fused = false;
  bool starts_at_zero = false;  // As in attention.

  // If set, it makes the hidden value from the two branches, in place of the activations.
  std::function<Tensor(const Tensor& gate, const Tensor& up)> hidden;

  bool float32 = false;     // All between the projections, whatever x is.
  double initial_gain = 1;  // On the first values of the kernels.
};

Tensor Mlp(const Scope& scope, const Pass& pass, const Tensor& x, const MlpOptions& options);

}  // namespace weft
