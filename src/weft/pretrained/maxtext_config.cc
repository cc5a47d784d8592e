#include "weft/pretrained/maxtext_config.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "weft/config/keys.h"
#include "weft/config/media_shapes.h"
#include "weft/config/words.h"
#include "weft/models/family.h"

namespace weft {
namespace {

constexpr std::string_view kOnlyWefts =
    "weight_form|eos_token_ids|query_pre_attn_scalar|qk_norm_across_heads|local_rope_use_scale|value_embeddings|"
    "bigram_embeddings|llama3_rope_factor|llama3_rope_low_freq_factor|llama3_rope_high_freq_factor|"
    "llama3_rope_original_length|temperature_tuning_scale|temperature_tuning_floor_scale";

constexpr std::string_view kWholeNumbers =
    "rope_min_timescale|rope_max_timescale|local_rope_max_timescale|rope_factor|beta_fast|beta_slow";

// MaxText takes these keys in any model, and silently ignores them in all but some of its decoder blocks.
constexpr std::pair<std::string_view, std::string_view> kHeededBy[] = {
    {"attention_bias", "qwen2|olmo3|gpt3|gpt_oss"},
    {"mlp_bias", "gpt3|gpt_oss"},
    {"attention_type", ""},
    {"sliding_window_size", "gemma2|gemma3|olmo3|gpt_oss"},
    {"attn_logits_soft_cap", "llama2|gemma2|gemma3"},
    {"partial_rotary_factor", ""},
};

// MaxText tells some models by their names alone.
std::string_view NameFor(const Config& c) {
  if (c.decoder_block == "gemma3") return c.query_pre_attn_scalar == 0 ? "gemma3-4b" : "gemma3-27b";
  return c.qk_norm_across_heads ? "olmo3-7b" : "default";
}

Config InMaxTextForm(const Config& from) {
  const Config usual;
  Config c = from;
  c.weight_form = usual.weight_form;
  if (c.decoder_block == "gpt2") c.decoder_block = "gpt3";
  if (InTransformersForm(from)) {
    if (c.decoder_block.starts_with("gemma")) c.normalize_embedding_logits = true;
    if (c.decoder_block == "gemma2") c.query_pre_attn_scalar = 0;  // It moves into the query's weights.
    if (c.rope_type == "yarn") c.rope_interleave = false;
  }
  if (Contains("mixtral|qwen3_custom_moe", c.decoder_block)) c.base_mlp_dim = c.base_moe_mlp_dim;  // MaxText insists.
  if (c.query_pre_attn_scalar == static_cast<double>(c.head_dim)) c.query_pre_attn_scalar = 0;
  if (c.rope_type == "default" && c.rope_linear_scaling_factor == 1) c.local_rope_use_scale = true;
  return c;
}

std::string AsArgument(const Config& c, std::string_view key) {
  std::string value = FindKey(key)->Get(c);
  std::erase_if(value, [](char letter) { return letter == ' ' || letter == '"'; });
  return fmt::format("{}={}", key, value);
}

// What MaxText would compute otherwise. `named` is the model that it makes of NameFor.
std::set<std::string> LostKeys(const Config& c, const Config& named) {
  std::set<std::string> lost;
  const auto lose_if = [&](bool wrong, std::string_view key) {
    if (wrong) lost.insert(AsArgument(c, key));
  };
  for (const std::string_view key : Words(kOnlyWefts)) {
    lose_if(key != "eos_token_ids" && FindKey(key)->Get(c) != FindKey(key)->Get(named), key);
  }
  for (const auto& [key, blocks] : kHeededBy) {
    lose_if(!Contains(blocks, c.decoder_block) && FindKey(key)->Get(c) != FindKey(key)->Default(), key);
  }
  for (const std::string_view key : Words(kWholeNumbers))
    lose_if(std::fmod(std::stod(FindKey(key)->Get(c)), 1) != 0, key);
  const auto is_ours = [](const std::string& name) { return Contains("gelu_exact|squared_relu", name); };
  lose_if(std::ranges::any_of(c.mlp_activations, is_ours), "mlp_activations");
  lose_if(!KnowsMaxTextsLayout(c), "decoder_block");
  const bool gemma3 = c.decoder_block == "gemma3";
  const int64_t share = c.base_emb_dim / c.base_num_query_heads;  // What gemma3-27b takes for the scalar.
  lose_if(gemma3 && c.query_pre_attn_scalar != 0 && c.query_pre_attn_scalar != static_cast<double>(share),
          "query_pre_attn_scalar");
  // A scaled rotation is the same in all of MaxText's layers.
  lose_if(c.rope_type != "default" && (gemma3 || LocalRotaryOf(c, true).max_timescale != c.rope_max_timescale),
          "rope_type");
  lose_if(!c.logits_via_embedding && c.final_logits_soft_cap != 0, "final_logits_soft_cap");
  lose_if(Contains("gemma|gemma2", c.decoder_block) && c.normalization_layer_epsilon != 1e-6,
          "normalization_layer_epsilon");
  return lost;
}

}  // namespace

bool KnowsMaxTextsLayout(const Config& config) {
  return Contains(
      "default|llama2|mistral|mixtral|qwen2|qwen3|qwen3_moe|qwen3_custom_moe|envy|gemma|gemma2|gemma3|olmo3|gpt3|"
      "gpt_oss|llama4",
      config.decoder_block);
}

MaxTextConfig WriteMaxTextConfig(const Config& config) {
  MaxTextConfig result{InMaxTextForm(config)};
  const Config& c = result.model;
  if (NameFor(c) != "default") result.keys = {fmt::format("model_name={}", NameFor(c)), "override_model_config=true"};
  const Config named = TextOnly(LoadConfig("export", result.keys));
  std::set<std::string> lost = LostKeys(c, named);
  const auto normalizes = [](const Config& of) { return FamilyOf(of).parts(of).experts.router.normalize; };
  if (c.num_experts > 1 && normalizes(c) != normalizes(config)) lost.insert(AsArgument(c, "norm_topk_prob"));
  result.lost = fmt::format("{}", fmt::join(lost, ", "));
  for (const std::string_view key : KeysOfGroup("Model")) {
    const bool differs = FindKey(key)->Get(c) != FindKey(key)->Get(named);
    if (!Contains(kOnlyWefts, key) && (differs || key == "decoder_block")) result.keys.push_back(AsArgument(c, key));
  }
  for (const char* key : {"scan_layers", "param_scan_axis"}) result.keys.push_back(AsArgument(c, key));
  return result;
}

}  // namespace weft
