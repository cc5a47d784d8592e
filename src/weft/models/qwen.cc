// Qwen 2.5 (arXiv:2412.15115), which has biases on q, k and v, and Qwen 3 (arXiv:2505.09388), which norms q and k.

#include "weft/models/encoders/encode.h"
#include "weft/models/family.h"

namespace weft {
namespace {

Tensor Layers(const Scope& decoder, const Config& c, const Parts& p, const Pass& whole, const Tensor& input) {
  const Pass pass = Narrowed(whole, c).Rotating(RotaryOf(c));
  return (decoder / "layers").Repeat(c.num_decoder_layers, pass.remat, input, [&](const Scope& layer, Tensor x) {
    const auto norm = [&](std::string_view name) { return Norm(layer / name, x, p.norm); };
    x = x + SelfAttention(layer / "self_attention", pass, norm("pre_self_attention_layer_norm"), p.attention);
    return DeepStacked(layer, pass, x + Mlp(layer / "mlp", pass, norm("post_self_attention_layer_norm"), p.mlp));
  });
}

Parts Qwen2Parts(const Config& c) {
  Parts parts = UsualParts(c);
  parts.attention.out_bias = false;
  return parts;
}

}  // namespace

Family Qwen2Family() {
  return {.block = "qwen2",
          .keys = fmt::format("{}|attention_bias|use_qk_norm", kAttentionTypeKeys),
          .parts = Qwen2Parts,
          .layers = Layers,
          .hub = {.model_type = "qwen2",
                  .architecture = "Qwen2ForCausalLM",
                  .fields = UsualFields(),
                  .defaults = R"({"num_key_value_heads": 32, "max_position_embeddings": 32768})",
                  .fixed = R"({"use_sliding_window": false})",
                  .implied = R"({"attention_bias": true})",
                  .layer_modules = LlamaFamily().hub.layer_modules}};
}

Family Qwen3Family() {
  Family family = Qwen2Family();
  family.block = "qwen3";
  family.parts = UsualParts;
  family.hub.model_type = "qwen3";
  family.hub.architecture = "Qwen3ForCausalLM";
  family.hub.fields.push_back({"attention_bias", "attention_bias"});
  family.hub.defaults = R"({"num_key_value_heads": 32, "head_dim": 128, "max_position_embeddings": 32768})";
  family.hub.implied = R"({"use_qk_norm": true})";

  HubFormat& sees = family.other_hubs.emplace_back(family.hub);
  sees.model_type = "qwen3_vl_text";
  sees.fits = [](const Config& c) { return c.use_multimodal; };
  sees.wrappers = {{"qwen3_vl", "text_config"}};
  sees.defaults =
      R"({"num_key_value_heads": 32, "head_dim": 128, "max_position_embeddings": 128000, "rope_theta": 5e5})";
  return family;
}

}  // namespace weft
