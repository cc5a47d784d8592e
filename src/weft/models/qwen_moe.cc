// Qwen 3 with experts (arXiv:2505.09388), which is also the text model of Qwen3-VL and Qwen3-Omni, and MaxText's
// variant of it, whose experts work on a narrower stream.

#include "weft/models/encoders/encode.h"
#include "weft/models/family.h"
#include "weft/nn/axes.h"

namespace weft {
namespace {

Tensor Layers(const Scope& decoder, const Config& c, const Parts& p, const Pass& whole, const Tensor& input) {
  const Pass pass = Narrowed(whole, c).Rotating(RotaryOf(c));
  return (decoder / "layers").Repeat(c.num_decoder_layers, pass.remat, input, [&](const Scope& layer, Tensor x) {
    const auto norm = [&](std::string_view name) { return Norm(layer / name, x, p.norm); };
    x = x + SelfAttention(layer / "self_attention", pass, norm("pre_self_attention_layer_norm"), p.attention);
    x = x + Experts(layer / "moe_block", pass, norm("post_self_attention_layer_norm"), p.experts);
    return DeepStacked(layer, pass, x);
  });
}

Tensor NarrowLayers(const Scope& decoder, const Config& c, const Parts& p, const Pass& whole, const Tensor& input) {
  const int64_t narrow = c.attention_output_dim;
  Require<UsageError>(narrow > 0 && narrow == c.moe_expert_input_dim,
                      "decoder_block=qwen3_custom_moe needs attention_output_dim and moe_expert_input_dim, and alike");
  SelfAttentionOptions attention = p.attention;
  attention.output_width = narrow;
  const Pass pass = Narrowed(whole, c).Rotating(RotaryOf(c));
  return (decoder / "layers").Repeat(c.num_decoder_layers, pass.remat, input, [&](const Scope& layer, const Tensor& x) {
    Tensor h = Norm(layer / "pre_self_attention_layer_norm", x, p.norm);
    h = SelfAttention(layer / "self_attention", pass, h, attention);
    h = Experts(layer / "moe_block", pass, Norm(layer / "latent_norm", h, p.norm), p.experts);
    Norm(layer / "post_self_attention_layer_norm", x, p.norm);  // MaxText has this weight, and never uses it.
    if (narrow == c.emb_dim) return x + h;
    return x + Dense(layer / "layer_up_projection", h, {{axes::kMlp, narrow}}, {{axes::kEmbed, c.emb_dim}},
                     Initializer::Truncated(InverseRoot(narrow)), false, axes::Residual());
  });
}

Work NarrowWork(const Config& c, int64_t layer) {
  const int64_t narrow = c.attention_output_dim;
  const int64_t experts = narrow * (c.num_experts + 3 * c.num_experts_per_tok * c.moe_mlp_dim);
  const int64_t spared = (c.emb_dim - narrow) * c.num_query_heads * c.head_dim;
  return AttentionWork(c, layer) + Work{static_cast<double>(experts + narrow * c.emb_dim - spared)};
}

bool Speaks(const Config& /*config*/, std::string_view name) {
  return name.starts_with("model.talker.") || name.starts_with("model.code2wav.");
}

}  // namespace

Family Qwen3MoeFamily() {
  Family family = Qwen3Family();
  family.block = "qwen3_moe";
  family.keys += fmt::format("|{}", kExpertsKeys);
  family.needs_experts = true;
  family.layers = Layers;
  HubFormat& hub = family.hub;
  hub.model_type = "qwen3_moe";
  hub.architecture = "Qwen3MoeForCausalLM";
  hub.fields = hub.fields + Links{{"num_experts", "num_experts"},
                                  {"num_experts_per_tok", "num_experts_per_tok"},
                                  {"base_moe_mlp_dim", "moe_intermediate_size"},
                                  {"norm_topk_prob", "norm_topk_prob"}};
  hub.field_aliases = {{"num_experts", "num_local_experts"}};
  hub.defaults = R"({"num_key_value_heads": 4, "max_position_embeddings": 32768, "intermediate_size": 6144,
      "num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768, "norm_topk_prob": false})";
  hub.fixed = R"({"use_sliding_window": false, "decoder_sparse_step": 1, "mlp_only_layers": []})";
  hub.layer_modules.push_back({"moe_block/gate", "mlp.gate"});
  hub.experts = {.module = {"moe_block", "mlp.experts"}};
  hub.name_aliases = {{"", "thinker."}};
  hub.skips = Speaks;

  HubFormat sees = hub;
  sees.model_type = "qwen3_vl_moe_text";
  sees.fits = [](const Config& c) { return c.use_multimodal && c.vision_encoder_block == "qwen3_vl"; };
  sees.experts.form = HubExperts::Form::kOutputsFirst;
  sees.wrappers = {{"qwen3_vl_moe", "text_config"}};
  sees.fields.pop_back();  // It always normalizes.
  sees.implied = R"({"use_qk_norm": true, "norm_topk_prob": true})";
  sees.defaults = R"({"num_key_value_heads": 16, "max_position_embeddings": 128000, "rope_theta": 5e5})";

  HubFormat omni = hub;
  omni.model_type = "qwen3_omni_moe_text";
  omni.fits = HasEncoders;
  omni.wrappers = {{"qwen3_omni_moe", "thinker_config/text_config"}, {"qwen3_omni_moe_thinker", "text_config"}};
  omni.defaults = R"({"num_key_value_heads": 4, "max_position_embeddings": 32768, "rope_theta": 1e6,
      "norm_topk_prob": true})";
  omni.fixed = R"({"sliding_window": null, "decoder_sparse_step": 1, "mlp_only_layers": []})";
  family.other_hubs = {sees, omni};
  return family;
}

Family Qwen3CustomMoeFamily() {
  return {.block = "qwen3_custom_moe",
          .keys = fmt::format("{}|{}|use_qk_norm|attention_output_dim|moe_expert_input_dim", kAttentionTypeKeys,
                              kExpertsKeys),
          .needs_experts = true,
          .layers = NarrowLayers,
          .work = NarrowWork};
}

}  // namespace weft
