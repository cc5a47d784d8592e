#include "weft/nn/layers.h"

#include <array>
#include <cmath>

#include "weft/graph/ops/activation.h"
#include "weft/graph/ops/einsum.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/norm.h"
#include "weft/graph/ops/source.h"
#include "weft/nn/axes.h"

namespace weft {
namespace {

using Dims = std::vector<Dim>;
using Fusion = SelfAttentionOptions::Fusion;
using Span = SelfAttentionOptions::Span;

// For the first and the last projection of a layer.
Initializer First(const Initializer& usual, bool starts_at_zero) {
  return starts_at_zero ? Initializer::Uniform(usual.value / 2) : usual;
}
Initializer Last(const Initializer& usual, bool starts_at_zero) {
  return starts_at_zero ? Initializer::Constant(0) : usual;
}

Tensor AddBias(const Scope& scope, const Tensor& x, const Dims& dims) {
  return x + Cast(scope.Weight("bias", dims, Initializer::Constant(0)), x.dtype());
}

bool Borrows(const SelfAttentionOptions& o) { return o.shared != nullptr && !o.shared->parts.empty(); }

std::array<Tensor, 3> ProjectQkv(const Scope& scope, const Tensor& x, const SelfAttentionOptions& o) {
  const auto project = [&](std::string_view name, const Dims& outputs, double gain = 1) {
    return Dense(scope / name, x, {{axes::kEmbedAttention, x.size(-1)}}, outputs,
                 First(Initializer::Normal(gain * InverseRoot(x.size(-1))), o.starts_at_zero), o.qkv_bias,
                 outputs.size() == 2 ? axes::PerHead() : Axes());
  };
  if (o.fusion == Fusion::kNone) {
    const Dims kv{{axes::kKvHeads, o.kv_heads}, {axes::kKvHeadDim, o.head_size}};
    const Dim size{axes::kKv, o.output_gate ? 2 * o.head_size : o.head_size};
    const Tensor q = project("query", {{axes::kQueryHeads, o.query_heads}, size}, o.initial_query);
    if (Borrows(o)) return {q};
    const Tensor k = project("key", kv);
    return {q, k, o.keys_as_values ? k : project("value", kv)};
  }
  Require<UsageError>(!o.output_gate && !o.keys_as_values && o.shared == nullptr,
                      "this model's queries, keys and values cannot be one weight. Set fused_qkv=false");
  const Dim size{axes::kKv, o.head_size};
  if (o.fusion == Fusion::kThreeWays) {
    const Tensor all = project("qkv_proj", {{axes::kQkv, 3}, {axes::kHeads, o.query_heads}, size}).Named("qkv_proj");
    const auto part = [&](int64_t i) { return Squeeze(Slice(all, 2, i, i + 1), 2).WithAxes(axes::PerHead()); };
    return {part(0), part(1), part(2)};
  }
  const int64_t keys_end = o.query_heads + o.kv_heads;
  const int64_t heads = keys_end + o.kv_heads;
  const Tensor all = project("qkv_proj", {{axes::kHeads, heads}, size}).Named("qkv_proj");
  return {Slice(all, 2, 0, o.query_heads), Slice(all, 2, o.query_heads, keys_end), Slice(all, 2, keys_end, heads)};
}

Tensor NormHeads(const Scope& scope, const Tensor& x, const SelfAttentionOptions& o) {
  if (o.qk_norm == Span::kNone) return x;
  if (o.qk_norm == Span::kEachHead) return Norm(scope, x, o.norm);
  return Reshape(Norm(scope, Reshape(x, {x.size(0), x.size(1), x.size(2) * x.size(3)}), o.norm), x.shape());
}

// One for each activation.
Tensors ProjectHidden(const Scope& scope, const Tensor& x, const MlpOptions& o) {
  const auto project = [&](const std::string& name, const Dims& outputs, Axes axes) {
    return Dense(scope / name, x, {{axes::kEmbed, x.size(-1)}}, outputs,
                 First(Initializer::Truncated(o.initial_gain * InverseRoot(x.size(-1))), o.starts_at_zero), o.bias,
                 std::move(axes))
        .Named("mlp" + name);
  };
  const int64_t count = std::ssize(o.activations);
  const Dim mlp{axes::kMlp, o.width};
  const Tensor all = o.fused ? project("wi", {{axes::kActivations, count}, mlp}, {}) : Tensor();
  Tensors branches;
  for (int64_t i = 0; i < count; ++i) {
    branches.push_back(o.fused ? Squeeze(Slice(all, 2, i, i + 1), 2)
                               : project(count == 1 ? "wi" : fmt::format("wi_{}", i), {mlp}, axes::Hidden()));
  }
  return branches;
}

}  // namespace

Tensor Dense(const Scope& scope, const Tensor& x, Dims inputs, const Dims& outputs, Initializer initializer, bool bias,
             Axes axes) {
  const std::string spec = fmt::format("bt{0},{0}{1}->bt{1}", std::string_view("ij").substr(0, inputs.size()),
                                       std::string_view("xyz").substr(0, outputs.size()));
  inputs.insert(inputs.end(), outputs.begin(), outputs.end());
  const Tensor y =
      Einsum(spec, x, Cast(scope.Weight("kernel", inputs, std::move(initializer)), x.dtype()), std::move(axes));
  return bias ? AddBias(scope, y, outputs) : y;
}

Tensor Norm(const Scope& scope, const Tensor& x, const NormOptions& o) {
  const Dims dims{{axes::kNorm, x.size(-1)}};
  const Tensor weight = o.learned ? scope.Weight("scale", dims, Initializer::Constant(1 - o.offset))
                                  : Full({x.dtype(), {x.size(-1)}}, 1 - o.offset);
  const Tensor scale = Cast(o.offset == 0 ? weight : Cast(weight, kF32) + o.offset, x.dtype());
  const auto epsilon = static_cast<float>(o.epsilon);
  return o.centered ? AddBias(scope, LayerNorm(x, scale, epsilon), dims) : RmsNorm(x, scale, epsilon);
}

Tensor Gain(const Scope& scope, const Tensor& x, double initial) {
  return x * Cast(scope.Weight("gain", {}, Initializer::Constant(initial)), x.dtype());
}

Tensor SelfAttention(const Scope& scope, const Pass& pass, const Tensor& x, const SelfAttentionOptions& o) {
  auto [q, k, v] = ProjectQkv(scope, x, o);
  const Tensor gate = o.output_gate ? Slice(q, 3, o.head_size, 2 * o.head_size) : Tensor();
  if (gate) q = Slice(q, 3, 0, o.head_size);
  q = NormHeads(scope / "query_norm", q, o);
  if (k) k = NormHeads(scope / "key_norm", k, o);
  if (o.learned_scale) q = Gain(scope / "scale", q, o.scale);
  if (o.query_gain) q = Cast(Cast(q, kF32) * ExpandDims(ExpandDims(o.query_gain, 2), 3), q.dtype());
  if (v && o.value_norm) v = Norm(scope / "value_norm", v, *o.value_norm);
  if (v && o.mix_values) v = o.mix_values(v);

  const KeysAndValues memory = Borrows(o) ? *o.shared : pass.Remember(scope, k, v);
  if (o.shared != nullptr) *o.shared = memory;
  const Tensor sinks = o.sinks ? scope.Weight("sinks", {{"", o.query_heads}}, Initializer::Constant(0)) : Tensor();
  const auto scale = static_cast<float>(o.learned_scale ? 1 : o.scale);
  Tensor context = pass.Attend(q, memory, {scale, static_cast<float>(o.soft_cap)}, sinks);
  if (gate) context = context * Sigmoid(gate);
  return Dense(scope / "out", context, {{axes::kHeads, o.query_heads}, {axes::kKv, o.head_size}},
               {{axes::kEmbedAttention, o.output_width > 0 ? o.output_width : x.size(-1)}},
               Last(Initializer::Normal(InverseRoot(o.query_heads * o.head_size)), o.starts_at_zero), o.out_bias,
               axes::Residual())
      .Named("out_proj");
}

Tensor Mlp(const Scope& scope, const Pass& pass, const Tensor& x, const MlpOptions& o) {
  Tensors branches = ProjectHidden(scope, x, o);
  for (Tensor& branch : branches) branch = o.float32 ? Cast(branch, kF32) : branch;
  const Tensor hidden = o.hidden ? o.hidden(branches[0], branches[1])
                        : branches.size() == 2
                            ? Gate(o.activations[0], branches[0], Activate(o.activations[1], branches[1]))
                            : Activate(o.activations[0], branches[0]);
  return Dense(scope / "wo", pass.Dropout(scope, Cast(hidden, x.dtype())), {{axes::kMlp, o.width}},
               {{axes::kEmbed, x.size(-1)}},
               Last(Initializer::Truncated(o.initial_gain * InverseRoot(o.width)), o.starts_at_zero), o.bias,
               axes::Residual())
      .Named("mlpwo");
}

}  // namespace weft
