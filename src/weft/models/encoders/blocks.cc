#include "weft/models/encoders/blocks.h"

#include <cmath>

#include "weft/graph/ops/einsum.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/source.h"
#include "weft/nn/axes.h"

namespace weft {

Tensor Field(const EncoderInput& input, place::Field field) {
  return Squeeze(Slice(input.places, 2, field, field + 1), 2);
}

Tensor GroupStarts(const EncoderInput& input) {
  const Tensor groups = Field(input, place::kGroup);
  return Pass::OverPackedRows(groups, groups).keys.first;
}

Pass Seeing(const Pass& pass, const Tensor& first, const Tensor& count) {
  return {.keys = {first.WithAxes(axes::Tokens()), (first + count).WithAxes(axes::Tokens())}, .remat = pass.remat};
}

Pass OverPatches(const Pass& pass, const EncoderInput& input) {
  return Seeing(pass, GroupStarts(input), Field(input, place::kRows) * Field(input, place::kColumns));
}

Rotation AxialRotation(const Config& c, const Tensor& one, const Tensor& other) {
  const int64_t head = c.hidden_size_for_vit / c.num_attention_heads_for_vit;
  Require<UsageError>(head % 4 == 0,
                      "hidden_size_for_vit over num_attention_heads_for_vit is {}, and must be a multiple of 4", head);
  const RotaryOptions half{.size = head / 2, .max_timescale = c.rope_theta_for_vit};
  const Rotation a = Rotary(one, half);
  const Rotation b = Rotary(other, half);
  return {Concat({a.cos, b.cos}, 2), Concat({a.sin, b.sin}, 2)};
}

Tensor Waves(const Tensor& positions, int64_t size, double longest) {
  const Array frequencies(kF32, {size / 2});
  const auto last = static_cast<double>(frequencies.count() - 1);
  for (int64_t i = 0; i < frequencies.count(); ++i)
    frequencies.Set(i, std::pow(longest, -static_cast<double>(i) / last));
  const Tensor angles = ExpandDims(Cast(positions, kF32), -1) * Literal(frequencies);
  return Concat({Sin(angles), Cos(angles)}, positions.rank());
}

Tensor Linear(const Scope& scope, const Tensor& x, int64_t outputs, bool bias) {
  return Dense(scope, x, {{axes::kEmbed, x.size(2)}}, {{"", outputs}}, ByInputs(x.size(2)), bias, axes::Latent());
}

Tensor Convolution(const Scope& scope, const Tensor& windows, const Shape& window, int64_t outputs) {
  std::vector<Dim> dims;
  for (const int64_t size : window) dims.push_back({"", size});
  dims.push_back({"", outputs});
  const Tensor kernel = Reshape(scope.Weight("kernel", dims, ByInputs(Count(window))), {Count(window), outputs});
  const Tensor bias = scope.Weight("bias", {dims.back()}, Initializer::Constant(0));
  return Einsum("bti,io->bto", windows, Cast(kernel, windows.dtype()), axes::Latent()) + Cast(bias, windows.dtype());
}

Tensor Embed(const Scope& scope, int64_t rows, int64_t width, const Tensor& ids, DType dtype) {
  return Cast(Take(scope.Weight("embedding", {{"", rows}, {"", width}}, ByInputs(width)), ids), dtype);
}

Tensor ByToken(const Tensor& x, int64_t merge) {
  return Reshape(x, {x.size(0), x.size(1) / (merge * merge), merge * merge, x.size(2)});
}

Tensor Merged(const Tensor& x, int64_t merge) {
  return Reshape(x, {x.size(0), x.size(1) / (merge * merge), merge * merge * x.size(2)});
}

Tensor EncoderLayer::Apply(const Scope& tower, const EncoderStack& stack, const Pass& pass, const Tensor& x) const {
  const int64_t size = x.size(2) / heads;
  const SelfAttentionOptions attention{.query_heads = heads,
                                       .kv_heads = heads,
                                       .head_size = size,
                                       .scale = InverseRoot(size),
                                       .qkv_bias = true,
                                       .out_bias = true};
  const MlpOptions mlp{.width = hidden, .activations = {activation}, .bias = true};
  const Tensor input = x.WithAxes(axes::Residual());
  return (tower / stack.name).Repeat(stack.count, pass.remat, input, [&](const Scope& layer, Tensor h) {
    h = h + SelfAttention(layer / "self_attention", pass, Norm(layer / "pre_attention_norm", h, norm()), attention);
    return h + Mlp(layer / "mlp", pass, Norm(layer / "pre_mlp_norm", h, norm()), mlp);
  });
}

Links TowerFields(const Links& own) {
  return Links{{"hidden_size_for_vit", "hidden_size"},
               {"intermediate_size_for_vit", "intermediate_size"},
               {"num_hidden_layers_for_vit", "num_hidden_layers"},
               {"num_attention_heads_for_vit", "num_attention_heads"}} +
         own;
}

Links EncoderLayerModules(const std::array<std::string_view, 8>& theirs) {
  Links links;
  for (const std::string_view ours :
       {"pre_attention_norm", "self_attention/query", "self_attention/key", "self_attention/value",
        "self_attention/out", "pre_mlp_norm", "mlp/wi", "mlp/wo"}) {
    links.push_back({ours, theirs.at(links.size())});
  }
  return links;
}

}  // namespace weft
