// Gemma 4's text models. Beyond Gemma 3, values are normed, and global layers have heads of their own size, of which
// only the fastest pairs turn. One model adds experts beside its MLP. The small ones give each layer an embedding of
// its own, and their later layers read the keys and values of earlier ones.

#include <cmath>

#include "weft/graph/ops/activation.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/models/encoders/encode.h"
#include "weft/models/family.h"
#include "weft/models/gemma4_hub.h"
#include "weft/nn/axes.h"

namespace weft {
namespace {

double Root(int64_t n) { return std::sqrt(static_cast<double>(n)); }
int64_t OwningLayers(const Config& c) { return c.num_decoder_layers - c.num_kv_shared_layers; }

Parts Gemma4Parts(const Config& c) {
  Parts parts = UsualParts(c);
  if (InTransformersForm(c)) parts.embedding_gain = Root(c.emb_dim);  // MaxText stores the table as it is used.
  parts.attention.scale = 1;
  parts.attention.qk_norm = SelfAttentionOptions::Span::kEachHead;
  parts.attention.value_norm = {.epsilon = parts.norm.epsilon, .learned = c.v_norm_with_scale};
  parts.experts.router.normalize = c.norm_topk_prob;
  parts.experts.expert_scales = true;
  return parts;
}

SelfAttentionOptions AttentionOf(const Config& c, const Parts& p, bool global) {
  SelfAttentionOptions options = p.attention;
  if (!global) return options;
  if (c.global_head_dim > 0) options.head_size = c.global_head_dim;
  if (c.global_num_kv_heads > 0) options.kv_heads = c.global_num_kv_heads;
  options.keys_as_values = c.share_kv_projections;
  Require<UsageError>(options.head_size % 2 == 0 && options.query_heads % options.kv_heads == 0,
                      "global_head_dim must be even, and global_num_kv_heads must divide the {} query heads",
                      options.query_heads);
  return options;
}

// The sliding layers, or the global ones.
struct Kind {
  Kind(const Config& c, const Parts& p, const Pass& whole, bool global) : attention(AttentionOf(c, p, global)) {
    RotaryOptions rotary = global ? RotaryOf(c) : LocalRotaryOf(c, /*scaled=*/false);
    if (global && c.global_rope_max_timescale > 0) rotary.max_timescale = c.global_rope_max_timescale;
    rotary.size = attention.head_size;
    rotary.turning = global ? c.global_rope_proportion : c.local_rope_proportion;
    pass = (global ? whole : WithinImages(whole.Sliding(c.sliding_window_size), c)).Rotating(rotary);
  }

  SelfAttentionOptions attention;
  Pass pass;
};

// The MLP reads h, which is x normed. The router and the experts norm x for themselves.
Tensor Mixture(const Scope& mlp, const Parts& p, const Pass& pass, const Tensor& x, const Tensor& h) {
  const auto norm = [&](std::string_view name, const Tensor& y) { return Norm(mlp / name, y, p.norm); };
  const Scope block = mlp / "moe_block";
  const Tensor shared = norm("post_feedforward_layernorm_1", Mlp(block / "shared_experts", pass, h, p.mlp));

  const Tensor scale = mlp.Weight("pre_forward_scale_2", {{axes::kNorm, x.size(2)}}, Initializer::Constant(1));
  const Tensor plain = Cast(Norm(mlp, x, {.epsilon = p.norm.epsilon, .learned = false}), kF32);
  // The root goes on the stream, as a pipeline cannot rescale a weight's gradient while that is a partial sum.
  const Tensor seen = Cast(plain / Root(x.size(2)) * Cast(scale, kF32), x.dtype());
  const Routing routing = Route(block / "MoeBlock_0", pass, seen, p.experts.router);
  const Tensor routed = Experts(block / "MoeBlock_0", norm("pre_feedforward_layernorm_2", x), routing, p.experts);
  return shared + norm("post_feedforward_layernorm_2", routed);
}

// The layer's own embedding, gated by the stream and brought to its width.
Tensor Recall(const Scope& layer, const Config& c, const Parts& p, const Tensor& x, const Tensor& embedding) {
  const Dim wide{axes::kEmbed, x.size(2)};
  const Dim narrow{axes::kMlp, embedding.size(2)};
  const auto project = [&](std::string_view name, const Tensor& h, Dim from, Dim to, Axes axes) {
    return Dense(layer / name, h, {from}, {to}, Initializer::Truncated(1 / Root(from.size)), false, std::move(axes));
  };
  const Tensor gated =
      Gate(c.mlp_activations[0], project("per_layer_input_gate", x, wide, narrow, axes::Hidden()), embedding);
  return Norm(layer / "post_per_layer_input_norm",
              project("per_layer_projection", gated, narrow, wide, axes::Residual()), p.norm);
}

Tensor Layer(const Scope& layer, const Config& c, const Parts& p, const Kind& kind, Tensor x,
             const Tensor& embedding = {}) {
  const auto norm = [&](std::string_view name, const Tensor& h) { return Norm(layer / name, h, p.norm); };
  const Pass& pass = kind.pass;
  Tensor h = SelfAttention(layer / "self_attention", pass, norm("pre_self_attention_norm", x), kind.attention);
  x = x + (c.use_post_attn_norm ? norm("post_self_attention_norm", h) : h);
  h = norm("pre_ffw_norm", x);
  h = c.num_experts > 1 ? Mixture(layer / "mlp", p, pass, x, h) : Mlp(layer / "mlp", pass, h, p.mlp);
  x = x + (c.use_post_ffw_norm ? norm("post_ffw_norm", h) : h);
  if (embedding) x = x + Recall(layer, c, p, x, embedding);
  return x * Cast(layer.Weight("layer_scalar", {{"", 1}}, Initializer::Constant(1)), x.dtype());
}

void Check(const Config& c) {
  Require<UsageError>(!c.fused_qkv, "Gemma 4's layers differ in their heads, so it takes no fused_qkv");
  Require<UsageError>(c.partial_rotary_factor == 1 && c.rope_type == "default" && c.rope_linear_scaling_factor == 1,
                      "Gemma 4 sets its rotation by global_rope_proportion and local_rope_proportion, and takes no "
                      "partial_rotary_factor, rope_type or rope_linear_scaling_factor");
}

Tensor Layers(const Scope& decoder, const Config& c, const Parts& p, const Pass& pass, const Tensor& input) {
  Check(c);
  Require<UsageError>(c.shared_experts == (c.num_experts > 1 ? 1 : 0),
                      "gemma4 needs shared_experts=1 with experts, and none without");
  const Kind local(c, p, pass, false);
  const Kind global(c, p, pass, true);
  return RepeatCycles(decoder, c, CycleOf(c), pass.remat, input,
                      [&](const Scope& layer, bool is_global, const Tensor& x) {
                        return Layer(layer, c, p, is_global ? global : local, x);
                      });
}

// [cycles, layers in one, batch, length, size]: half from a table, and half from the token's usual embedding.
Tensor LayerEmbeddings(const Scope& scope, const Config& c, const Parts& p, const Tensor& tokens, const Tensor& x) {
  const int64_t size = c.hidden_size_per_layer_input;
  const int64_t width = c.num_decoder_layers * size;
  const Shape shape{x.size(0), x.size(1), c.num_decoder_layers / CycleOf(c), CycleOf(c), size};
  const Tensor table =
      scope.Weight("embed_tokens_per_layer", {{axes::kVocab, c.vocab_size_per_layer_input}, {axes::kEmbedVocab, width}},
                   Initializer::Normal(1 / Root(size)));
  const Axes whole{"activation_batch", "activation_norm_length", ""};
  const Tensor stored = Cast(Take(table, tokens), x.dtype()).WithAxes(whole) * Root(size);
  const Tensor projected = Dense(scope / "per_layer_model_projection", x, {{axes::kEmbed, c.emb_dim}},
                                 {{axes::kMlp, width}}, Initializer::Truncated(1 / Root(c.emb_dim)), false, whole);
  const Tensor made = Norm(scope / "per_layer_projection_norm", Reshape(projected / Root(c.emb_dim), shape), p.norm);
  return Transpose((made + Reshape(stored, shape)) / Root(2), {2, 3, 0, 1, 4});
}

void CheckSmall(const Config& c) {
  Check(c);
  Require<UsageError>(
      c.num_decoder_layers % CycleOf(c) == 0 && OwningLayers(c) % CycleOf(c) == 0 && OwningLayers(c) > 0,
      "gemma4_small needs base_num_decoder_layers, and a smaller num_kv_shared_layers, that are whole "
      "cycles of {} (inhomogeneous_layer_cycle_interval)",
      CycleOf(c));
  Require<UsageError>(c.hidden_size_per_layer_input == 0 || c.vocab_size_per_layer_input >= c.vocab_size,
                      "vocab_size_per_layer_input must be at least vocab_size, which is {}", c.vocab_size);
  Require<UsageError>(!c.use_double_wide_mlp || c.num_kv_shared_layers > 0,
                      "use_double_wide_mlp=true would have no effect without num_kv_shared_layers");
  Require<UsageError>(c.use_post_attn_norm && c.use_post_ffw_norm,
                      "gemma4_small needs use_post_attn_norm=true and use_post_ffw_norm=true");
}

// The cycle whose keys and values are handed on stands alone, between a stack of those before it and one of those
// after.
Tensor SmallLayers(const Scope& decoder, const Config& c, const Parts& usual, const Pass& pass, const Tensor& input) {
  CheckSmall(c);
  const int64_t cycle = CycleOf(c);
  const Tensor embeddings = c.hidden_size_per_layer_input > 0
                                ? LayerEmbeddings(decoder / "per_layer_embedder", c, usual, pass.tokens, input)
                                : Tensor();
  Parts p = usual;
  Kind local(c, p, pass, false);
  Kind global(c, p, pass, true);
  const auto part = [](const Tensor& all, int64_t i) { return all ? Squeeze(Slice(all, 0, i, i + 1), 0) : all; };
  const auto member = [&](const Scope& scope, int64_t i, const Tensor& x, const Tensor& own) {
    return scope.EndLayer(
        Layer(scope / fmt::format("layers_{}", i), c, p, i == cycle - 1 ? global : local, x, part(own, i)));
  };
  const auto stack = [&](std::string_view name, int64_t begin, int64_t end, const Tensor& x) {
    if (begin == end) return x;
    const auto members = [&](const Scope& scope, const Tensors& inputs) {
      Tensor h = inputs[0];
      for (int64_t i = 0; i < cycle; ++i) h = member(scope, i, h, embeddings ? inputs[1] : Tensor());
      return Tensors{h};
    };
    const Tensors stacks = embeddings ? Tensors{Slice(embeddings, 0, begin, end)} : Tensors();
    return (decoder / name).Repeat(end - begin, pass.remat, /*reverse=*/false, {x}, stacks, members)[0];
  };

  const int64_t giver = OwningLayers(c) / cycle - 1;
  Tensor x = stack("layers", 0, giver, input);
  KeysAndValues of_local;
  KeysAndValues of_global;
  const Tensor own = part(embeddings, giver);
  for (int64_t i = 0; i < cycle; ++i) {
    if (i == cycle - 2) {
      local.attention.shared = &of_local;
      global.attention.shared = &of_global;
    }
    x = member(decoder / "layers_giving", i, x, own);
  }
  if (c.use_double_wide_mlp) p.mlp.width *= 2;
  return stack("layers_sharing", giver + 1, c.num_decoder_layers / cycle, x);
}

LayerPlace SmallPlace(const Config& c, int64_t layer) {
  const int64_t after = layer / CycleOf(c) - OwningLayers(c) / CycleOf(c);
  const std::string_view stack = after >= 0 ? "layers_sharing" : (after == -1 ? "layers_giving" : "layers");
  return {fmt::format("decoder/{}/layers_{}", stack, layer % CycleOf(c)), after >= 0 ? after : layer / CycleOf(c)};
}

Work LayerWork(const Config& c, int64_t layer) {
  const bool slides = Slides(c, layer);
  const bool borrows = layer >= OwningLayers(c);
  const SelfAttentionOptions a = AttentionOf(c, Gemma4Parts(c), !slides);
  const int64_t heads = 2 * a.query_heads + (borrows ? 0 : (a.keys_as_values ? 1 : 2)) * a.kv_heads;
  const int64_t router = c.num_experts > 1 ? c.num_experts : 0;
  const int64_t hidden = (borrows && c.use_double_wide_mlp ? 2 : 1) * c.mlp_dim +
                         (c.num_experts > 1 ? c.num_experts_per_tok * c.moe_mlp_dim : 0);
  const int64_t columns = heads * a.head_size + router + 3 * c.hidden_size_per_layer_input;
  return MlpWork(c, hidden) +
         Work{static_cast<double>(c.emb_dim * columns),
              2 * CountPairs(c, slides ? c.sliding_window_size : 0) * static_cast<double>(a.query_heads * a.head_size)};
}

constexpr std::string_view kKeys =
    "inhomogeneous_layer_cycle_interval|attention_bias|sliding_window_size|use_qk_norm|use_post_attn_norm|"
    "use_post_ffw_norm|global_head_dim|global_num_kv_heads|share_kv_projections|v_norm_with_scale|"
    "local_rope_max_timescale|global_rope_max_timescale|global_rope_proportion|local_rope_proportion";

}  // namespace

Family Gemma4Family() {
  return {.block = "gemma4",
          .keys = fmt::format("{}|{}|shared_experts", kKeys, kExpertsKeys),
          .parts = Gemma4Parts,
          .layers = Layers,
          .cycle = kGemma4Cycle,
          .work = LayerWork,
          .hub = Gemma4HubFormat()};
}

Family Gemma4SmallFamily() {
  Family family = Gemma4Family();
  family.block = "gemma4_small";
  family.keys = fmt::format(
      "{}|num_kv_shared_layers|use_double_wide_mlp|hidden_size_per_layer_input|vocab_size_per_layer_input", kKeys);
  family.layers = SmallLayers;
  family.place = SmallPlace;
  return family;
}

}  // namespace weft
