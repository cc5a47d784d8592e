// Gemma 1, 2 and 3 (arXiv:2403.08295, arXiv:2408.00118, arXiv:2503.19786). The second adds norms after each branch,
// soft caps and sliding layers. The third has more of those layers, and norms q and k.

#include <cmath>

#include "weft/models/encoders/encode.h"
#include "weft/models/family.h"

namespace weft {
namespace {

// MaxText stores the table and the norms' scales as they are used.
Parts WithConstants(const Config& c, Parts parts) {
  if (InTransformersForm(c)) {
    parts.embedding_gain = std::sqrt(static_cast<double>(c.emb_dim));
    parts.norm.offset = parts.attention.norm.offset = 1;
  }
  return parts;
}

Parts GemmaParts(const Config& c) { return WithConstants(c, FoldedParts(c)); }

Parts Gemma3Parts(const Config& c) {
  Parts parts = WithConstants(c, UsualParts(c));
  parts.attention.qk_norm = SelfAttentionOptions::Span::kEachHead;
  return parts;
}

Tensor Layer(const Scope& layer, const Config& c, const Parts& p, const Pass& pass, Tensor x,
             std::string_view ending = "") {
  const auto at = [&](std::string_view name) { return layer / fmt::format("{}{}", name, ending); };
  Tensor h = SelfAttention(at("self_attention"), pass, Norm(at("pre_self_attention_norm"), x, p.norm), p.attention);
  x = x + (c.use_post_attn_norm ? Norm(at("post_self_attention_norm"), h, p.norm) : h);
  h = Mlp(at("mlp"), pass, Norm(at("pre_ffw_norm"), x, p.norm), p.mlp);
  x = x + (c.use_post_ffw_norm ? Norm(at("post_ffw_norm"), h, p.norm) : h);
  return pass.Dropout(at("dropout"), x);
}

Tensor GemmaLayers(const Scope& decoder, const Config& c, const Parts& p, const Pass& whole, const Tensor& input) {
  const Pass pass = whole.Rotating(RotaryOf(c));
  return (decoder / "layers").Repeat(c.num_decoder_layers, pass.remat, input, [&](const Scope& layer, const Tensor& x) {
    return Layer(layer, c, p, pass, x);
  });
}

Tensor Gemma2Layers(const Scope& decoder, const Config& c, const Parts& p, const Pass& pass, const Tensor& input) {
  const Pass global = pass.Rotating(RotaryOf(c));
  const Pass local = global.Sliding(c.sliding_window_size);
  return (decoder / "layers").Repeat(c.num_decoder_layers, pass.remat, input, [&](const Scope& pair, const Tensor& x) {
    return Layer(pair, c, p, global, Layer(pair, c, p, local, x, "_local"), "_global");
  });
}

constexpr int64_t kGemma3Cycle = 6;

Tensor Gemma3Layers(const Scope& decoder, const Config& c, const Parts& p, const Pass& pass, const Tensor& input) {
  const Pass global = WithinImages(pass, c).Rotating(RotaryOf(c));
  const Pass local = WithinImages(pass.Sliding(c.sliding_window_size), c).Rotating(LocalRotaryOf(c, /*scaled=*/false));
  return RepeatCycles(decoder, c, kGemma3Cycle, pass.remat, input,
                      [&](const Scope& layer, bool is_global, const Tensor& x) {
                        return Layer(layer, c, p, is_global ? global : local, x);
                      });
}

}  // namespace

Family GemmaFamily() {
  return {.block = "gemma",
          .keys = "attention_bias",
          .parts = GemmaParts,
          .layers = GemmaLayers,
          .hub = {.model_type = "gemma",
                  .architecture = "GemmaForCausalLM",
                  .fields = UsualFields() + Links{{"attention_bias", "attention_bias"}},
                  .defaults = R"({"num_key_value_heads": 16, "head_dim": 256, "hidden_act": "gelu_pytorch_tanh",
                      "max_position_embeddings": 8192, "tie_word_embeddings": true})",
                  .layer_modules = UsualModules() + Links{{"pre_self_attention_norm", "input_layernorm"},
                                                          {"pre_ffw_norm", "post_attention_layernorm"}}}};
}

Family Gemma2Family() {
  return {
      .block = "gemma2",
      .keys =
          "attention_bias|sliding_window_size|query_pre_attn_scalar|attn_logits_soft_cap|use_post_attn_norm|"
          "use_post_ffw_norm",
      .parts = GemmaParts,
      .layers = Gemma2Layers,
      .cycle = 2,
      .endings = {"_local", "_global"},
      .hub = {.model_type = "gemma2",
              .architecture = "Gemma2ForCausalLM",
              .fields = UsualFields("hidden_activation") + Links{{"attention_bias", "attention_bias"},
                                                                 {"sliding_window_size", "sliding_window"},
                                                                 {"query_pre_attn_scalar", "query_pre_attn_scalar"},
                                                                 {"final_logits_soft_cap", "final_logit_softcapping"},
                                                                 {"attn_logits_soft_cap", "attn_logit_softcapping"}},
              .defaults = R"({"num_key_value_heads": 4, "head_dim": 256, "hidden_activation": "gelu_pytorch_tanh",
                      "max_position_embeddings": 8192, "tie_word_embeddings": true, "query_pre_attn_scalar": 256,
                      "sliding_window": 4096, "final_logit_softcapping": 30, "attn_logit_softcapping": 50})",
              .implied = R"({"use_post_attn_norm": true, "use_post_ffw_norm": true})",
              .heads_divide_width = true,
              .layer_modules = UsualModules() + Links{{"pre_self_attention_norm", "input_layernorm"},
                                                      {"post_self_attention_norm", "post_attention_layernorm"},
                                                      {"pre_ffw_norm", "pre_feedforward_layernorm"},
                                                      {"post_ffw_norm", "post_feedforward_layernorm"}}}};
}

Family Gemma3Family() {
  Family family = Gemma2Family();
  family.block = "gemma3";
  family.keys += "|use_qk_norm|local_rope_max_timescale";
  family.parts = Gemma3Parts;
  family.layers = Gemma3Layers;
  family.cycle = kGemma3Cycle;
  family.endings = {};
  family.hub.model_type = "gemma3_text";
  family.hub.architecture = "Gemma3ForCausalLM";
  family.hub.wrappers = {{"gemma3", "text_config"}};
  family.hub.name_aliases = {{"tower.vision_model.embeddings", "tower.embeddings"},
                             {"tower.vision_model.encoder", "tower.encoder"},
                             {"tower.vision_model.post_layernorm", "tower.post_layernorm"}};
  std::erase_if(family.hub.fields, [](const Link& field) { return field.ours == "attn_logits_soft_cap"; });
  // The text_config of a model with images leaves out all that is at its default.
  family.hub.defaults = R"({"vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216,
      "num_hidden_layers": 26, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
      "hidden_activation": "gelu_pytorch_tanh", "max_position_embeddings": 131072, "tie_word_embeddings": true,
      "query_pre_attn_scalar": 256, "sliding_window": 4096, "rope_theta": 1e6, "rope_local_base_freq": 1e4})";
  family.hub.fixed = R"({"sliding_window_pattern": 6, "attn_logit_softcapping": null})";
  family.hub.implied = R"({"use_post_attn_norm": true, "use_post_ffw_norm": true, "use_qk_norm": true})";
  return family;
}

}  // namespace weft
