#include "weft/models/gemma4_hub.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "weft/models/family.h"

namespace weft {
namespace {

constexpr int64_t kMostLayers = 1024;
constexpr std::string_view kGlobal = R"("full_attention")";
constexpr std::string_view kSliding = R"("sliding_attention")";

bool Has(const HubFields& fields, std::string_view field) { return fields.Get(field) != "null"; }

// Removes a field that holds a size, and returns that.
int64_t TakeSize(HubFields& fields, std::string_view field, int64_t otherwise) {
  if (!Has(fields, field)) return otherwise;
  const double size = fields.Number(field);
  if (size < 1 || size > 1 << 20 || size != std::floor(size)) fields.Refuse(field);
  fields.Erase(field);
  return static_cast<int64_t>(size);
}

void TakeEmpty(HubFields& fields, std::string_view field) {
  if (Has(fields, field) && fields.Get(field) != "{}") fields.Refuse(field);
  fields.Erase(field);
}

void ReadCycle(HubFields& fields, Config& c) {
  const Strings types = fields.Items("layer_types");
  const int64_t cycle = types.empty() ? kGemma4Cycle : std::ranges::find(types, kGlobal) - types.begin() + 1;
  Require(c.num_decoder_layers <= kMostLayers && c.num_kv_shared_layers < c.num_decoder_layers,
          "num_hidden_layers must be above num_kv_shared_layers, and at most {}", kMostLayers);
  Require(cycle > 1 && c.num_decoder_layers % cycle == 0,
          "its {} layers are not whole cycles of sliding ones and a global one, which layer_types must make",
          c.num_decoder_layers);
  c.inhomogeneous_layer_cycle_interval = cycle;
}

// Newer files list each global layer, by its number with or without leading zeros.
void ReadGlobalHeads(HubFields& fields, Config& c) {
  int64_t size = TakeSize(fields, "global_head_dim", 512);
  int64_t heads =
      c.share_kv_projections ? TakeSize(fields, "num_global_key_value_heads", c.num_kv_heads) : c.num_kv_heads;
  const int64_t cycle = c.inhomogeneous_layer_cycle_interval;
  const size_t digits = std::to_string(c.num_decoder_layers - 1).size();
  for (int64_t layer = cycle - 1; Has(fields, "per_layer_config") && layer < c.num_decoder_layers; layer += cycle) {
    std::string entry = fmt::format("per_layer_config/{:0{}}", layer, digits);
    if (!Has(fields, entry)) entry = fmt::format("per_layer_config/{}", layer);
    const int64_t own_size = TakeSize(fields, entry + "/head_dim", c.head_dim);
    const int64_t own_heads = TakeSize(fields, entry + "/num_key_value_heads", c.num_kv_heads);
    Require(layer < cycle || (own_size == size && own_heads == heads),
            "per_layer_config gives layer {} other heads than the global layers before it", layer);
    size = own_size;
    heads = own_heads;
    TakeEmpty(fields, entry);
  }
  TakeEmpty(fields, "per_layer_config");
  c.global_head_dim = size == c.head_dim ? 0 : size;
  c.global_num_kv_heads = heads == c.num_kv_heads ? 0 : heads;
}

// Leaves a plain rotation in the place of one in which only some pairs turn.
void ReadProportion(HubFields& fields, Config& c, std::string_view kind, std::string_view key) {
  const std::string type = fmt::format("rope_parameters/{}/rope_type", kind);
  const std::string share = fmt::format("rope_parameters/{}/partial_rotary_factor", kind);
  Require(Has(fields, type), "it lacks {}", type);
  const bool proportional = fields.Get(type) == R"("proportional")";
  if (!proportional && fields.Get(type) != R"("default")") fields.Refuse(type);
  c.Choose(key, fmt::to_string(proportional && Has(fields, share) ? fields.Number(share) : 1));
  fields.Set(type, R"("default")");
  fields.Erase(share);
  const std::string factor = fmt::format("rope_parameters/{}/factor", kind);
  if (Has(fields, factor) && fields.Number(factor) != 1) fields.Refuse(factor);
}

void ReadFields(HubFields& fields, Config& c) {
  if (fields.Get("use_bidirectional_attention") == R"("vision")") fields.Erase("use_bidirectional_attention");
  ReadCycle(fields, c);
  ReadGlobalHeads(fields, c);
  if (!Has(fields, "rope_parameters")) {
    fields.Set("rope_parameters", R"({"sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
        "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}})");
  }
  ReadProportion(fields, c, "full_attention", "global_rope_proportion");
  ReadProportion(fields, c, "sliding_attention", "local_rope_proportion");

  if (c.hidden_size_per_layer_input == 0) c.vocab_size_per_layer_input = 0;
  if (c.num_kv_shared_layers == 0) c.use_double_wide_mlp = false;
  if (c.hidden_size_per_layer_input > 0 || c.num_kv_shared_layers > 0) c.Choose("decoder_block", "gemma4_small");
  if (fields.Get("enable_moe_block") != "true") return;
  c.Choose("num_experts", std::to_string(TakeSize(fields, "num_experts", 1)));
  c.Choose("num_experts_per_tok", std::to_string(TakeSize(fields, "top_k_experts", 0)));
  c.Choose("base_moe_mlp_dim", std::to_string(TakeSize(fields, "moe_intermediate_size", -1)));
  c.shared_experts = 1;
  c.norm_topk_prob = true;
}

void WriteFields(const Config& c, HubFields& fields) {
  const int64_t size = c.global_head_dim > 0 ? c.global_head_dim : c.head_dim;
  const int64_t heads = c.global_num_kv_heads > 0 ? c.global_num_kv_heads : c.num_kv_heads;
  std::vector<std::string_view> types;
  for (int64_t layer = 0; layer < c.num_decoder_layers; ++layer) {
    types.push_back(Slides(c, layer) ? kSliding : kGlobal);
    // The older fields, which more readers know, can give the global layers their own count of heads only together with
    // one projection for keys and values.
    if (Slides(c, layer) || c.share_kv_projections || heads == c.num_kv_heads) continue;
    fields.Set(fmt::format("per_layer_config/{}", layer),
               fmt::format(R"({{"head_dim": {}, "num_key_value_heads": {}}})", size, heads));
  }
  fields.Set("layer_types", fmt::format("[{}]", fmt::join(types, ", ")));
  fields.Set("global_head_dim", std::to_string(size));
  fields.Set("num_global_key_value_heads", std::to_string(heads));

  for (const std::string_view field : {"rope_theta", "rope_scaling", "rope_local_base_freq"}) fields.Erase(field);
  for (const auto& [kind, share] : {std::pair("full_attention", c.global_rope_proportion),
                                    std::pair("sliding_attention", c.local_rope_proportion)}) {
    if (share == 1) continue;
    fields.Set(fmt::format("rope_parameters/{}/rope_type", kind), R"("proportional")");
    fields.Set(fmt::format("rope_parameters/{}/partial_rotary_factor", kind), fmt::to_string(share));
  }

  fields.Set("enable_moe_block", c.num_experts > 1 ? "true" : "false");
  if (c.num_experts == 1) return;
  fields.Set("num_experts", std::to_string(c.num_experts));
  fields.Set("top_k_experts", std::to_string(c.num_experts_per_tok));
  fields.Set("moe_intermediate_size", std::to_string(c.moe_mlp_dim));
}

// The published files keep keys' and values' weights for the layers that read another's.
bool Skips(const Config& c, std::string_view name) {
  if (name.starts_with("model.embed_vision.") || name.starts_with("model.embed_audio.")) return true;
  for (int64_t layer = c.num_decoder_layers - c.num_kv_shared_layers; layer < c.num_decoder_layers; ++layer) {
    const std::string module = fmt::format("model.layers.{}.self_attn.", layer);
    if (name.starts_with(module + "k_") || name.starts_with(module + "v_")) return true;
  }
  return false;
}

}  // namespace

HubFormat Gemma4HubFormat() {
  HubFormat hub{
      .model_type = "gemma4_text",
      .architecture = "Gemma4ForCausalLM",
      .wrappers = {{"gemma4", "text_config"}},
      .fields = UsualFields("hidden_activation") + Links{{"attention_bias", "attention_bias"},
                                                         {"sliding_window_size", "sliding_window"},
                                                         {"final_logits_soft_cap", "final_logit_softcapping"},
                                                         {"share_kv_projections", "attention_k_eq_v"},
                                                         {"num_kv_shared_layers", "num_kv_shared_layers"},
                                                         {"use_double_wide_mlp", "use_double_wide_mlp"},
                                                         {"hidden_size_per_layer_input", "hidden_size_per_layer_input"},
                                                         {"vocab_size_per_layer_input", "vocab_size_per_layer_input"}},
      .defaults = R"({"vocab_size": 262144, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 30,
          "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "sliding_window": 512,
          "hidden_activation": "gelu_pytorch_tanh", "max_position_embeddings": 131072, "tie_word_embeddings": true,
          "attention_k_eq_v": false, "num_kv_shared_layers": 0, "use_double_wide_mlp": false,
          "hidden_size_per_layer_input": 256, "vocab_size_per_layer_input": 262144})",
      .implied = R"({"use_post_attn_norm": true, "use_post_ffw_norm": true, "use_qk_norm": true,
          "v_norm_with_scale": false})",
      .read = ReadFields,
      .write = WriteFields,
      .layer_modules = UsualModules() + Links{{"pre_self_attention_norm", "input_layernorm"},
                                              {"post_self_attention_norm", "post_attention_layernorm"},
                                              {"pre_ffw_norm", "pre_feedforward_layernorm"},
                                              {"post_ffw_norm", "post_feedforward_layernorm"},
                                              {"layer_scalar", "layer_scalar"},
                                              {"mlp/moe_block/shared_experts/wi_0", "mlp.gate_proj"},
                                              {"mlp/moe_block/shared_experts/wi_1", "mlp.up_proj"},
                                              {"mlp/moe_block/shared_experts/wo", "mlp.down_proj"},
                                              {"mlp/moe_block/MoeBlock_0/gate", "router.proj"},
                                              {"mlp/moe_block/MoeBlock_0/per_expert_scale", "router.per_expert_scale"},
                                              {"mlp/pre_forward_scale_2", "router.scale"},
                                              {"mlp/pre_feedforward_layernorm_2", "pre_feedforward_layernorm_2"},
                                              {"mlp/post_feedforward_layernorm_1", "post_feedforward_layernorm_1"},
                                              {"mlp/post_feedforward_layernorm_2", "post_feedforward_layernorm_2"},
                                              {"per_layer_input_gate", "per_layer_input_gate"},
                                              {"per_layer_projection", "per_layer_projection"},
                                              {"post_per_layer_input_norm", "post_per_layer_input_norm"}},
      .experts = {{"mlp/moe_block/MoeBlock_0", "experts"}, HubExperts::Form::kOutputsFirst},
      .skips = Skips};
  hub.outer_modules =
      hub.outer_modules + Links{{"decoder/per_layer_embedder/embed_tokens_per_layer", "embed_tokens_per_layer.weight"},
                                {"decoder/per_layer_embedder/per_layer_model_projection", "per_layer_model_projection"},
                                {"decoder/per_layer_embedder/per_layer_projection_norm", "per_layer_projection_norm"}};
  return hub;
}

}  // namespace weft
