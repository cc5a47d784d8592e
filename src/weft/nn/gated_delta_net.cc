#include "weft/nn/gated_delta_net.h"

#include <cmath>
#include <numeric>

#include "weft/graph/ops/activation.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/norm.h"
#include "weft/graph/ops/source.h"
#include "weft/nn/axes.h"
#include "weft/nn/history.h"
#include "weft/nn/layers.h"

namespace weft {
namespace {

Axes AllHeads() {
  Axes axes = axes::PerHead();
  axes.pop_back();
  return axes;
}

// Parts of these widths from one kernel, whose columns are `groups` runs with a share of each part.
Tensors Project(const Scope& scope, const Tensor& x, const Shape& widths, int64_t groups) {
  const int64_t total = std::reduce(widths.begin(), widths.end());
  const Tensor all = Dense(scope, x, {{axes::kEmbedAttention, x.size(2)}}, {{axes::kHeads, total}},
                           Initializer::Truncated(InverseRoot(x.size(2))), /*bias=*/false, AllHeads());
  const Tensor runs = Reshape(all.Named("qkv_proj"), {x.size(0), x.size(1), groups, total / groups});
  Tensors parts;
  int64_t start = 0;
  for (const int64_t width : widths) {
    const Tensor part = Slice(runs, 3, start / groups, (start + width) / groups);
    parts.push_back(Reshape(part, {x.size(0), x.size(1), width}).WithAxes(AllHeads()));
    start += width;
  }
  return parts;
}

// Each is [batch, length, features].
struct Projected {
  Tensor q, k, v, gate, rate, step;
};

Projected ProjectAll(const Scope& scope, const Tensor& x, const GatedDeltaNetOptions& o) {
  const int64_t keys = o.key_heads * o.key_size;
  const int64_t values = o.value_heads * o.value_size;
  if (o.grouped) {
    const Tensors qkvz = Project(scope / "in_proj_qkvz", x, {keys, keys, values, values}, o.key_heads);
    const Tensors ba = Project(scope / "in_proj_ba", x, {o.value_heads, o.value_heads}, o.key_heads);
    return {qkvz[0], qkvz[1], qkvz[2], qkvz[3], ba[0], ba[1]};
  }
  const auto one = [&](std::string_view name, int64_t width) { return Project(scope / name, x, {width}, 1)[0]; };
  const Tensors qkv = Project(scope / "in_proj_qkv", x, {keys, keys, values}, 1);
  return {qkv[0],
          qkv[1],
          qkv[2],
          one("in_proj_z", values),
          one("in_proj_b", o.value_heads),
          one("in_proj_a", o.value_heads)};
}

// Each head scaled to that length.
Tensor WithLength(const Tensor& x, double length) {
  const int64_t size = x.size(3);
  return RmsNorm(x, Full({kF32, {size}}, length * InverseRoot(size)), 1e-6F / static_cast<float>(size));
}

}  // namespace

Tensor GatedDeltaNet(const Scope& scope, const Pass& pass, const Tensor& x, const GatedDeltaNetOptions& o) {
  const Projected p = ProjectAll(scope, x, o);
  const Scope convolution = scope / "conv1d";
  const Tensor kernel = convolution.Weight("kernel", {{"", o.taps}, {"", 1}, {"", 2 * p.k.size(2) + p.v.size(2)}},
                                           Initializer::Truncated(InverseRoot(o.taps)));
  const auto smoothed = [&](const Tensor& part, int64_t start, int64_t heads) {
    const Tensor y = CausalConvolution(convolution, pass, part, Slice(kernel, 2, start, start + part.size(2)));
    return Reshape(Cast(Activate("silu", y), kF32), {x.size(0), x.size(1), heads, part.size(2) / heads});
  };
  Tensor q = smoothed(p.q, 0, o.key_heads);
  Tensor k = smoothed(p.k, p.q.size(2), o.key_heads);
  const Tensor v = smoothed(p.v, 2 * p.q.size(2), o.value_heads);
  q = o.unit_keys ? WithLength(q, InverseRoot(o.key_size)) : q * InverseRoot(o.key_size);
  if (o.unit_keys) k = WithLength(k, 1);

  // Broadcast at once, as a pipeline can only add up a weight's gradient and not compute with it.
  const auto for_each_head = [&](std::string_view name, const Initializer& initializer) {
    return Broadcast(Cast(scope.Weight(name, {{"", o.value_heads}}, initializer), kF32), p.step.shape());
  };
  const Tensor speed = Exp(for_each_head("A_log", Initializer::LogOfUniform(16)));
  const Tensor decay = Softplus(Cast(p.step, kF32) + for_each_head("dt_bias", Initializer::Constant(1))) * -speed;
  const Tensor recalled = Cast(DeltaRule(scope, pass, {q, k, v, decay, Sigmoid(Cast(p.rate, kF32))}), x.dtype());

  const Tensor normed = Norm(scope / "norm", recalled.Named("context"), {o.norm_epsilon});
  return Dense(scope / "out_proj", Gate("silu", Reshape(p.gate, v.shape()), normed),
               {{axes::kHeads, o.value_heads}, {axes::kKv, o.value_size}}, {{axes::kEmbedAttention, x.size(2)}},
               Initializer::Truncated(InverseRoot(p.v.size(2))), /*bias=*/false, axes::Residual())
      .Named("out_proj");
}

}  // namespace weft
