#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "weft/config/keys.h"
#include "weft/config/words.h"
#include "weft/models/encoders/encoder.h"
#include "weft/models/family.h"
#include "weft/pretrained/encoder_config.h"
#include "weft/pretrained/hub_config.h"
#include "weft/pretrained/json_fields.h"

namespace weft {
namespace {

// The keys that the model has once its weights are converted, spelled as ReadHubConfig spells them.
Config Converted(const Config& from, const Family& family) {
  const Config usual;
  const Parts parts = family.parts(from);
  const auto stored = [&](std::string_view key) { return HasLink(HubFormatOf(from).fields, key); };
  Config c = from;
  c.global_parameter_scale = 1;
  c.base_emb_dim = from.emb_dim;
  c.base_mlp_dim = from.mlp_dim;
  c.base_moe_mlp_dim = from.moe_mlp_dim;
  if (from.num_experts > 1) {
    if (!stored("base_mlp_dim")) c.base_mlp_dim = from.moe_mlp_dim;  // No layer has such an MLP.
    c.norm_topk_prob = parts.experts.router.normalize;
  }
  c.base_num_query_heads = from.num_query_heads;
  c.base_num_kv_heads = from.num_kv_heads;
  c.base_num_decoder_layers = from.num_decoder_layers;
  c.weight_form = "transformers";
  c.fused_qkv = c.fused_mlp = c.normalize_embedding_logits = false;
  c.attention_bias = parts.attention.qkv_bias;
  c.mlp_bias = parts.mlp.bias;
  c.use_qk_norm = parts.attention.qk_norm != SelfAttentionOptions::Span::kNone;
  if (stored("query_pre_attn_scalar") && c.query_pre_attn_scalar == 0) {
    c.query_pre_attn_scalar = static_cast<double>(c.head_dim);
  }
  if (stored("max_position_embeddings") && !InTransformersForm(from) && c.rope_type != "yarn" &&
      c.max_position_embeddings == usual.max_position_embeddings) {
    c.max_position_embeddings = c.max_target_length;
  }

  if (!c.rope_use_scale) c.rope_type = usual.rope_type;
  c.rope_use_scale = usual.rope_use_scale;
  c.rope_interleave = usual.rope_interleave;
  if (c.decoder_block == "deepseek4") {
    c.use_indexer = true;
    c.compress_ratios.resize(c.num_decoder_layers);
  }
  if (c.decoder_block.starts_with("deepseek")) {
    c.rope_interleave = RotaryOf(from).interleaved;
    c.float32_gate_logits = false;
    if (c.n_routing_groups == 1) c.n_routing_groups = c.topk_routing_group = -1;
    if (c.rope_type != "yarn") c.mscale = usual.mscale;  // What it did moves into the query's weights.
  }
  if (c.rope_type != "yarn") {
    c.rope_truncate = usual.rope_truncate;
    c.rope_attention_scaling = usual.rope_attention_scaling;
  }
  if (Contains(family.keys, "local_rope_max_timescale")) {
    c.local_rope_max_timescale = LocalRotaryOf(c, /*scaled=*/false).max_timescale;
    if (c.rope_type == "default" && c.rope_linear_scaling_factor == 1) c.local_rope_use_scale = true;
  }
  if (c.global_rope_max_timescale > 0) c.rope_max_timescale = std::exchange(c.global_rope_max_timescale, -1);
  if (c.global_head_dim == from.head_dim) c.global_head_dim = 0;
  if (c.global_num_kv_heads == from.num_kv_heads) c.global_num_kv_heads = 0;
  if (family.cycle > 1 && Contains(family.keys, "inhomogeneous_layer_cycle_interval")) {
    c.inhomogeneous_layer_cycle_interval = CycleOf(from);
  }
  return c;
}

Json FieldValue(const Config& c, const HubFormat& hub, std::string_view key) {
  if (key == "mlp_activations") {
    const std::string& name = c.mlp_activations[0];
    if (name == "gelu") return "gelu_pytorch_tanh";
    return name == "gelu_exact" ? "gelu" : name;
  }
  if (key == "base_num_decoder_layers") return CountLayers(c);
  if (key == "query_pre_attn_scalar") return std::llround(c.query_pre_attn_scalar);  // transformers takes no fraction.
  const Json value = Json::parse(FindKey(key)->Get(c));
  return IsOptional(hub, key) && value.is_number() && value <= 0 ? Json() : value;
}

// Null if there is none.
Json ScalingFields(const RotaryOptions& o) {
  if (!o.scaling) return o.stretch == 1 ? Json() : Json{{"rope_type", "linear"}, {"factor", o.stretch}};
  const RotaryScaling& s = *o.scaling;
  Json fields{{"factor", s.factor}, {"original_max_position_embeddings", s.original_length}};
  if (s.kind == RotaryScaling::Kind::kLlama3) {
    fields.update({{"rope_type", "llama3"}, {"low_freq_factor", s.slow_turns}, {"high_freq_factor", s.fast_turns}});
  } else {
    fields.update({{"rope_type", "yarn"},
                   {"beta_slow", s.slow_turns},
                   {"beta_fast", s.fast_turns},
                   {"attention_factor", s.gain},
                   {"truncate", s.whole_pairs}});
  }
  return fields;
}

// In the older spelling, which every reader knows, and also in the newer where layers differ.
Json RotationFields(const Config& c, const Family& family) {
  const RotaryOptions global = RotaryOf(c);
  Json fields{{"rope_theta", global.max_timescale}, {"rope_scaling", ScalingFields(global)}};
  if (!Contains(family.keys, "local_rope_max_timescale")) return fields;
  const auto parameters = [](const RotaryOptions& o) {
    Json all{{"rope_type", "default"}, {"rope_theta", o.max_timescale}};
    if (const Json scaling = ScalingFields(o); !scaling.is_null()) all.update(scaling);
    return all;
  };
  const RotaryOptions local = LocalRotaryOf(c, Contains(family.keys, "local_rope_use_scale") && c.local_rope_use_scale);
  fields["rope_local_base_freq"] = local.max_timescale;
  fields["rope_parameters"] = {{"full_attention", parameters(global)}, {"sliding_attention", parameters(local)}};
  return fields;
}

Json TokenFields(const Config& c, std::optional<int32_t> bos) {
  Json eos;
  for (const std::string& id : c.eos_token_ids) eos.push_back(std::stoi(id));
  return {{"bos_token_id", bos ? Json(*bos) : Json()}, {"eos_token_id", eos.size() == 1 ? eos[0] : eos}};
}

// What a config.json fails to say shows as a key that does not come back from it.
void RequireSameModel(const Config& wanted, const Config& read) {
  Strings lost;
  const auto compare = [&](std::string_view name, const Config& ours, const Config& theirs) {
    const std::string value = FindKey(name)->Get(ours);
    if (value != FindKey(name)->Get(theirs)) lost.push_back(fmt::format("{}={}", name, value));
  };
  const Config wanted_text = TextOnly(wanted);
  const Config read_text = TextOnly(read);
  for (const std::string_view name : KeysOfGroup("Model")) {
    if (!Contains("decoder_block|eos_token_ids|mtp_num_layers|mtp_norm_main_hidden_state", name)) {
      compare(name, wanted_text, read_text);
    }
  }
  for (const std::string& name : StoredEncoderKeys(wanted)) compare(name, wanted, read);
  Require(lost.empty(), "it has no way to say {}", fmt::join(lost, ", "));
}

}  // namespace

HubConfig WriteHubConfig(const Config& config, const Tokenizer* tokenizer) {
  const std::optional<int32_t> bos = tokenizer != nullptr ? tokenizer->named_bos() : std::nullopt;
  const Family& family = FamilyOf(config);
  const HubFormat& hub = HubFormatOf(config);
  Require(!hub.model_type.empty(), "transformers has no model like decoder_block={}", family.block);
  const Config c = Converted(config, family);

  Json json{{"model_type", hub.model_type},
            {"architectures", Json::array({hub.architecture})},
            {"dtype", c.weight_dtype},
            {"torch_dtype", c.weight_dtype},
            {"pad_token_id", nullptr}};
  json.update(Json::parse(hub.fixed));
  for (const auto& [key, field] : hub.fields) json[field] = FieldValue(c, hub, key);
  if (family.rotary) json.update(RotationFields(c, family));
  json.update(TokenFields(c, bos));
  if (JsonFields fields(json); hub.write != nullptr) hub.write(c, fields);
  if (HasEncoders(c)) json = WithEncoders(c, std::move(json), tokenizer);

  HubConfig result{json.dump(2) + "\n", TokenFields(c, bos).dump(2) + "\n"};
  try {
    Require(!hub.heads_divide_width || c.emb_dim % c.num_query_heads == 0,
            "it needs base_emb_dim to be a multiple of base_num_query_heads");
    result.model = ReadHubConfig(result.config_json);
    result.model.use_multimodal = c.use_multimodal;
    result.model.use_audio = c.use_audio;
    RequireSameModel(c, result.model);
  } catch (const Error& error) {
    Fail("transformers' {} cannot express this model: {}", hub.architecture, error.what());
  }
  return result;
}

}  // namespace weft
