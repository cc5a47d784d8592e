// Mixtral (arXiv:2401.04088): Mistral's layer, with experts in place of the MLP.

#include <algorithm>

#include "weft/models/family.h"

namespace weft {
namespace {

Tensor Layers(const Scope& decoder, const Config& c, const Parts& p, const Pass& whole, const Tensor& input) {
  const Pass pass = Narrowed(whole, c).Rotating(RotaryOf(c));
  return (decoder / "layers").Repeat(c.num_decoder_layers, pass.remat, input, [&](const Scope& layer, Tensor x) {
    const auto norm = [&](std::string_view name) { return Norm(layer / name, x, p.norm); };
    x = x + SelfAttention(layer / "self_attention", pass, norm("pre_self_attention_layer_norm"), p.attention);
    x = x + Experts(layer / "MoeBlock_0", pass, norm("post_self_attention_layer_norm"), p.experts);
    return pass.Dropout(layer, x);
  });
}

}  // namespace

Family MixtralFamily() {
  Family family = MistralFamily();
  family.block = "mixtral";
  family.keys = fmt::format("{}|{}", kAttentionTypeKeys, kExpertsKeys);
  family.needs_experts = true;
  family.layers = Layers;
  HubFormat& hub = family.hub;
  hub.model_type = "mixtral";
  hub.architecture = "MixtralForCausalLM";
  std::ranges::find(hub.fields, "base_mlp_dim", &Link::ours)->ours = "base_moe_mlp_dim";
  hub.fields = hub.fields + Links{{"num_experts", "num_local_experts"}, {"num_experts_per_tok", "num_experts_per_tok"}};
  hub.field_aliases = {{"num_local_experts", "num_experts"}};
  hub.defaults = R"({"num_key_value_heads": 8, "max_position_embeddings": 131072, "rms_norm_eps": 1e-5,
      "rope_theta": 1e6, "num_local_experts": 8, "num_experts_per_tok": 2})";
  hub.fixed = R"({"router_jitter_noise": 0.0})";
  hub.implied = R"({"norm_topk_prob": true})";
  hub.layer_modules.push_back({"MoeBlock_0/gate", "block_sparse_moe.gate"});
  hub.experts = {.module = {"MoeBlock_0", "block_sparse_moe.experts"}, .names = {"w1", "w3", "w2"}};
  hub.name_aliases = {{".block_sparse_moe.", ".mlp."}};
  return family;
}

}  // namespace weft
