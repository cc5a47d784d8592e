#include "weft/models/parts.h"

#include <cmath>

#include "weft/config/words.h"

namespace weft {
namespace {

RouterOptions RouterOf(const Config& c) {
  using enum RouterOptions::Score;
  const std::string& score = c.routed_score_func;
  return {.experts = c.num_experts,
          .active = c.num_experts_per_tok,
          .score = score == "sigmoid" ? kSigmoid : (score == "sqrtsoftplus" ? kSqrtSoftplus : kSoftmax),
          // MaxText heeds the key only where it changes nothing, and leaves weights as they are only after a softmax
          // over all experts.
          .normalize = c.norm_topk_prob || (!InTransformersForm(c) && score != "softmax"),
          .scale = c.routed_scaling_factor,
          .float32 = c.float32_gate_logits,
          .bias = c.routed_bias ? RouterOptions::Bias::kOfChoice : RouterOptions::Bias::kNone,
          .bias_rate = c.routed_bias_update_rate,
          .groups = c.n_routing_groups,
          .active_groups = c.topk_routing_group,
          .capacity_factor = c.capacity_factor,
          .balance_weight = c.model_call_mode == "inference" && !c.sparse_matmul ? 0 : c.load_balance_loss_weight,
          .megatron_loss = c.moe_use_megatron_seq_aux_loss,
          .random = c.use_random_routing,
          .initial_gain = std::sqrt(c.dense_init_scale)};
}

}  // namespace

Parts UsualParts(const Config& c) {
  using enum SelfAttentionOptions::Span;
  using Fusion = SelfAttentionOptions::Fusion;
  const NormOptions norm{c.normalization_layer_epsilon};
  const double divisor = c.query_pre_attn_scalar > 0 ? c.query_pre_attn_scalar : static_cast<double>(c.head_dim);
  const auto span = c.qk_norm_across_heads ? kAllHeads : kEachHead;
  Parts parts{.norm = norm,
              .attention = {.query_heads = c.num_query_heads,
                            .kv_heads = c.num_kv_heads,
                            .head_size = c.head_dim,
                            .scale = 1 / std::sqrt(divisor),
                            .soft_cap = c.attn_logits_soft_cap,
                            .qkv_bias = c.attention_bias,
                            .out_bias = c.attention_bias,
                            .fusion = c.fused_qkv ? Fusion::kHeadsInARow : Fusion::kNone,
                            .qk_norm = c.use_qk_norm ? span : kNone,
                            .norm = norm},
              .mlp = {c.mlp_dim, c.mlp_activations, c.mlp_bias, c.fused_mlp},
              .experts = {RouterOf(c), c.moe_mlp_dim, c.mlp_activations, c.mlp_bias},
              .shared_experts = {c.shared_experts * c.moe_mlp_dim, c.mlp_activations, c.mlp_bias, c.fused_mlp}};
  parts.attention.norm.learned = c.qk_norm_with_scale;
  parts.mlp.float32 = parts.experts.float32 = parts.shared_experts.float32 = c.activations_in_float32;
  parts.experts.fused = c.prefuse_moe_weights;
  parts.experts.float32_sum = c.float32_weight_sum;
  parts.shared_experts.initial_gain = parts.experts.router.initial_gain;
  return parts;
}

Parts FoldedParts(const Config& c) {
  Parts parts = UsualParts(c);
  if (!InTransformersForm(c)) std::swap(parts.attention.scale, parts.attention.initial_query);
  return parts;
}

double LogitScale(const Config& c) {
  return c.logits_via_embedding && c.normalize_embedding_logits ? 1 / std::sqrt(static_cast<double>(c.emb_dim)) : 1;
}

RotaryOptions RotaryOf(const Config& c) {
  using enum RotaryScaling::Kind;
  RotaryOptions options{static_cast<int64_t>(static_cast<double>(c.head_dim) * c.partial_rotary_factor),
                        c.rope_min_timescale, c.rope_max_timescale, c.rope_linear_scaling_factor};
  const bool llama = c.rope_type == "llama3.1";
  const bool yarn = c.rope_type == "yarn";
  if (llama && c.rope_use_scale) {
    options.scaling = {kLlama3, c.llama3_rope_factor, c.llama3_rope_original_length, c.llama3_rope_low_freq_factor,
                       c.llama3_rope_high_freq_factor};
  } else if (yarn) {
    const double gain = c.rope_attention_scaling ? 1 + 0.1 * std::log(c.rope_factor) : 1;
    options.scaling = {kYarn,           c.rope_factor, c.original_max_position_embeddings, c.beta_slow, c.beta_fast,
                       c.rope_truncate, gain};
  }
  options.interleaved = InTransformersForm(c) ? c.decoder_block == "llama4" : llama || (yarn && c.rope_interleave);
  if (c.decoder_block.starts_with("deepseek")) options.size = c.qk_rope_head_dim;
  if (c.decoder_block == "deepseek" && InTransformersForm(c)) options.interleaved = c.rope_interleave;
  if (c.decoder_block == "deepseek4") options.interleaved = true;
  if (c.use_mrope) options.sections = Numbers("mrope_section", c.mrope_section, 0, INT32_MAX);
  return options;
}

RotaryOptions LocalRotaryOf(const Config& c, bool scaled) {
  RotaryOptions options = RotaryOf(c);
  if (c.local_rope_max_timescale > 0) options.max_timescale = c.local_rope_max_timescale;
  if (!scaled) {
    options.stretch = 1;
    options.scaling.reset();
  }
  return options;
}

Pass Narrowed(const Pass& pass, const Config& c) {
  if (c.moba) return pass.Mixing({c.moba_chunk_size, c.moba_topk});
  if (c.attention_type == "local_sliding") return pass.Sliding(c.sliding_window_size);
  return c.attention_type == "chunk" ? pass.Chunked(c.chunk_attn_window_size) : pass;
}

Tensor RepeatPattern(const Scope& decoder, const Config& c, int64_t cycle, const Remat& remat, Tensor x,
                     const std::function<Tensor(const Scope&, int64_t, const Tensor&)>& layer) {
  const auto members = [&](const Scope& scope, int64_t count, Tensor h) {
    for (int64_t i = 0; i < count; ++i) h = scope.EndLayer(layer(scope / fmt::format("layers_{}", i), i, h));
    return h;
  };
  if (c.num_decoder_layers >= cycle) {
    x = (decoder / "layers").Repeat(c.num_decoder_layers / cycle, remat, x, [&](const Scope& scope, const Tensor& h) {
      return members(scope, cycle, h);
    });
  }
  return members(decoder / "layers_remainder", c.num_decoder_layers % cycle, x);
}

Tensor RepeatCycles(const Scope& decoder, const Config& c, int64_t cycle, const Remat& remat, Tensor x,
                    const std::function<Tensor(const Scope&, bool, const Tensor&)>& layer) {
  return RepeatPattern(
      decoder, c, cycle, remat, std::move(x),
      [&](const Scope& scope, int64_t member, const Tensor& h) { return layer(scope, member == cycle - 1, h); });
}

}  // namespace weft
