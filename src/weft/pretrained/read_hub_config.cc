#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "weft/base/log.h"
#include "weft/base/shallow_json.h"
#include "weft/config/checks.h"
#include "weft/config/keys.h"
#include "weft/config/words.h"
#include "weft/models/checks.h"
#include "weft/models/family.h"
#include "weft/pretrained/encoder_config.h"
#include "weft/pretrained/hub_config.h"
#include "weft/pretrained/json_fields.h"

namespace weft {
namespace {

constexpr int kMostNesting = 32;

// What HubFormat::defaults and HubFormat::fixed add to.
constexpr std::string_view kDefaults = R"({"hidden_act": "silu", "rms_norm_eps": 1e-6, "tie_word_embeddings": false,
    "attention_bias": false, "mlp_bias": false, "rope_theta": 1e4})";
constexpr std::string_view kFixed = R"({"auto_map": null, "per_layer_config": null, "is_causal": true,
    "use_bidirectional_attention": false, "rope_interleaved": false, "use_mrope": false})";

Json ParseObject(std::string_view text) {
  RequireShallow(text, kMostNesting);
  Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  Require(json.is_object(), "it is not a JSON object");
  return json;
}

Json Get(const Json& object, std::string_view field, const Json& otherwise = {}) {
  const auto found = object.find(field);
  return found == object.end() || found->is_null() ? otherwise : *found;
}

void RequireFixed(const Json& json, std::string_view fixed) {
  const Json values = Json::parse(fixed);
  for (const auto& [field, value] : values.items()) {
    if (const Json given = Get(json, field, value); given != value) Refuse(field, given);
  }
}

// What a file says of its text model.
struct Model {
  const Family& family;
  const HubFormat& hub;
  Json fields;
  std::string_view path;  // Of those in the file.
};

// Of a model that also sees or hears, the part that reads and writes text.
Json Unwrap(Json json, std::string_view path) {
  for (const auto step : std::views::split(path, '/')) {
    const std::string_view field(step.begin(), step.end());
    Json inner = Get(json, field, Json::object());
    Require(inner.is_object(), "{} is not a JSON object", field);
    for (const char* shared : {"tie_word_embeddings", "auto_map"}) {
      if (json.contains(shared)) inner[shared] = json[shared];
    }
    json = std::move(inner);
  }
  return json;
}

std::optional<Model> FindModel(const Json& file, std::set<std::string_view>& known) {
  const Json model_type = Get(file, "model_type");
  for (const Family& family : Families()) {
    for (size_t i = 0; i <= family.other_hubs.size(); ++i) {
      const HubFormat& hub = i == 0 ? family.hub : family.other_hubs[i - 1];
      if (hub.model_type.empty()) continue;
      for (const auto& [type, path] : hub.wrappers + Links{{hub.model_type, ""}}) {
        if (model_type == std::string(type)) return Model{family, hub, Unwrap(file, path), path};
        known.insert(type);
      }
    }
  }
  return std::nullopt;
}

class Reader {
 public:
  explicit Reader(Model model) : family_(model.family), hub_(model.hub), json_(Json::parse(kDefaults)) {
    for (const auto& [field, alias] : hub_.field_aliases) {
      if (const Json value = Get(model.fields, alias); !value.is_null()) {
        if (Get(model.fields, field, value) != value) Fail("{} and {} differ", field, alias);
        model.fields[field] = value;
      }
    }
    json_.update(Json::parse(hub_.defaults));
    json_.update(model.fields);
    if (HasLink(hub_.fields, "partial_rotary_factor")) {
      const Json share = Get(Get(json_, "rope_parameters"), "partial_rotary_factor");
      if (!share.is_null()) json_["partial_rotary_factor"] = share;
    }
  }

  Config Read() {
    RequireFixed(json_, hub_.fixed);
    config_.Choose("decoder_block", family_.block);
    config_.weight_form = "transformers";
    config_.normalize_embedding_logits = false;
    const Json implied = Json::parse(hub_.implied);
    for (const auto& [key, value] : implied.items()) config_.Choose(key, value.dump());
    ReadFields();
    if (config_.sliding_window_size > 0 && family_.cycle == 1) config_.attention_type = "local_sliding";
    if (JsonFields fields(json_); hub_.read != nullptr) hub_.read(fields, config_);
    RequireFixed(json_, kFixed);
    RequireShare(Get(json_, "partial_rotary_factor"));
    CheckLayerTypes();
    if (family_.rotary) ReadRotations();
    for (const Conflict& conflict : FindConflicts(config_)) Require(!conflict.fatal, "{}", conflict.message);
    CheckModel(config_);
    return config_;
  }

 private:
  void RequireShare(const Json& share) const {
    if (!share.is_null() && share != config_.partial_rotary_factor) Refuse("partial_rotary_factor", share);
  }

  void Set(std::string_view key, std::string_view field, const Json& value) {
    Require(!value.is_null(), "it lacks {}", field);
    const bool counts_none = value == 0 && Json::parse(FindKey(key)->Default()) == 0 && !IsOptional(hub_, key);
    const bool names = value.is_string() && !FindKey(key)->rule.choices.empty();
    if (!value.is_boolean() && !(value.is_number() && value > 0) && !counts_none && !names) Refuse(field, value);
    try {
      config_.Choose(key, value.dump());
    } catch (const Error& error) {
      Fail("{} does not fit: {}", field, error.what());
    }
  }

  void ReadFields() {
    std::set<std::string_view> given;
    for (const auto& [key, field] : hub_.fields) {
      const Json value = Get(json_, field);
      if (value.is_null() && (IsOptional(hub_, key) || field == "n_inner")) continue;
      given.insert(key);
      key == "mlp_activations" ? ReadActivation(field, value) : Set(key, field, value);
    }
    if (!given.contains("base_num_kv_heads")) Set("base_num_kv_heads", "the heads", config_.num_query_heads);
    if (!given.contains("head_dim")) Set("head_dim", "head_dim", config_.emb_dim / config_.num_query_heads);
    if (!given.contains("base_mlp_dim")) {
      Set("base_mlp_dim", "n_inner", config_.moe_mlp_dim > 0 ? config_.moe_mlp_dim : 4 * config_.emb_dim);
    }
    if (!family_.endings.empty()) {
      const int64_t layers = config_.num_decoder_layers;
      Require(layers % family_.cycle == 0, "num_hidden_layers must be a multiple of {}", family_.cycle);
      Set("base_num_decoder_layers", "num_hidden_layers", layers / family_.cycle);
    }
  }

  void ReadActivation(std::string_view field, const Json& value) {
    std::string name = value.is_string() ? value.get<std::string>() : "";
    if (name == "gelu") {
      name = "gelu_exact";
    } else if (Contains("gelu_new|gelu_fast|gelu_pytorch_tanh", name)) {
      name = "gelu";
    } else if (name == "swish") {
      name = "silu";
    } else if (!Contains("silu|relu|sigmoid|tanh|linear", name)) {
      Refuse(field, value);
    }
    config_.mlp_activations = {name};
    const auto gates = [](const Link& link) { return link.ours.ends_with("/wi_1"); };
    if (std::ranges::any_of(hub_.layer_modules, gates) || !hub_.experts.module.ours.empty()) {
      config_.mlp_activations.emplace_back("linear");
    }
  }

  void CheckLayerTypes() const {
    const Json types = Get(json_, "layer_types");
    if (types.is_null()) return;
    Require(types.is_array() && std::ssize(types) == CountLayers(config_), "layer_types must list each layer");
    for (int64_t i = 0; i < std::ssize(types); ++i) {
      if (types[i] != (Slides(config_, i) ? "sliding_attention" : "full_attention")) {
        Refuse(fmt::format("layer_types[{}]", i), types[i]);
      }
    }
  }

  // transformers 5 writes rope_parameters, by kind of layer if the kinds differ. Before it, rope_scaling and
  // rope_theta described the global layers.
  void ReadRotations() {
    const bool by_kind = Contains(family_.keys, "local_rope_max_timescale");
    const Json parameters = Get(json_, "rope_parameters", Json::object());
    Json global = Get(json_, "rope_scaling");
    if (global.empty()) global = by_kind ? Get(parameters, "full_attention", Json::object()) : parameters;
    Require(global.is_object(), "rope_scaling and rope_parameters must be JSON objects");
    const Json theta = Get(Get(parameters, "full_attention"), "rope_theta", json_["rope_theta"]);
    Set("rope_max_timescale", "rope_theta", Get(global, "rope_theta", theta));
    global.erase("rope_theta");
    ReadScaling(global);
    if (!by_kind) return;

    if (!parameters.empty() && !parameters.contains("full_attention")) Refuse("rope_parameters", parameters);
    if (!config_.rope_truncate) Refuse("truncate", false);  // transformers does not read it here.
    Json local = Get(parameters, "sliding_attention", Json::object());
    Require(local.is_object(), "rope_parameters.sliding_attention must be a JSON object");
    Set("local_rope_max_timescale", "rope_theta",
        Get(local, "rope_theta", Get(json_, "rope_local_base_freq", json_["rope_theta"])));
    local.erase("rope_theta");
    const bool may_scale = Contains(family_.keys, "local_rope_use_scale");
    if (TypeOf(local) == "default") {
      config_.local_rope_use_scale = !may_scale || TypeOf(global) == "default";
    } else if (!may_scale || local != global) {
      Refuse("rope_parameters.sliding_attention", local);
    }
  }

  static Json TypeOf(const Json& rope) { return Get(rope, "rope_type", Get(rope, "type", "default")); }

  void ReadScaling(Json rope) {
    const auto take = [&](std::string_view field, const Json& otherwise = {}) {
      const Json value = Get(rope, field, otherwise);
      rope.erase(field);
      return value;
    };
    const auto read = [&](std::string_view key, std::string_view field, const Json& otherwise = {}) {
      Set(key, field, take(field, otherwise));
    };
    const auto read_length = [&](std::string_view key) {
      constexpr std::string_view kField = "original_max_position_embeddings";
      Set(key, kField, Get(json_, kField, take(kField, config_.max_position_embeddings)));
    };
    const Json type = take("rope_type", take("type", "default"));
    if (type == "linear") {
      read("rope_linear_scaling_factor", "factor");
    } else if (type == "llama3") {
      config_.rope_type = "llama3.1";
      read("llama3_rope_factor", "factor");
      read("llama3_rope_low_freq_factor", "low_freq_factor");
      read("llama3_rope_high_freq_factor", "high_freq_factor");
      read_length("llama3_rope_original_length");
    } else if (type == "yarn") {
      config_.rope_type = "yarn";
      read("rope_factor", "factor");
      read("beta_fast", "beta_fast", 32);
      read("beta_slow", "beta_slow", 1);
      read("rope_truncate", "truncate", true);
      read_length("original_max_position_embeddings");
      config_.rope_attention_scaling = true;
      const double usual = RotaryOf(config_).scaling.value().gain;
      const Json gain = take("attention_factor", usual);
      if (gain == 1) {
        config_.rope_attention_scaling = false;
      } else if (!gain.is_number() || std::abs(gain.get<double>() - usual) > 1e-7) {
        Refuse("attention_factor", gain);
      }
    } else if (type != "default") {
      Refuse("rope_type", type);
    }
    RequireShare(take("partial_rotary_factor"));
    // Text has the same position on each of an image's axes, so how they share a head does not matter.
    if (rope.contains("mrope_section")) {
      for (const std::string_view field : {"mrope_section", "mrope_interleaved", "interleaved"}) take(field);
    }
    for (const auto& [field, value] : rope.items()) {
      if (!value.is_null()) Refuse(fmt::format("the rotary embedding's {}", field), value);
    }
  }

  const Family& family_;
  const HubFormat& hub_;
  Json json_;
  Config config_;
};

}  // namespace

Config ReadHubConfig(std::string_view json) {
  const Json file = ParseObject(json);
  ReadQuantization(json);
  std::set<std::string_view> known;
  if (const std::optional<Model> model = FindModel(file, known)) {
    Config text = Reader(*model).Read();
    try {
      Config whole = text;
      ReadEncoders(file, model->path, whole);
      return whole;
    } catch (const Error& error) {
      Log("warning: only the text model of this config.json can be used: {}", error.what());
      return text;
    }
  }
  Fail("model_type is {:.200}, which Weft does not implement. It has {}", Get(file, "model_type").dump(),
       fmt::join(known, ", "));
}

HubQuantization ReadQuantization(std::string_view json) {
  const Json given = Get(ParseObject(json), "quantization_config");
  if (given.is_null()) return {};
  if (Get(given, "quant_method") == "mxfp4") return {"mxfp4"};
  const Json block = Get(given, "weight_block_size");
  const auto is_size = [](const Json& size) { return size.is_number_unsigned() && size > 0 && size <= INT32_MAX; };
  if (Get(given, "quant_method") != "fp8" || Get(given, "activation_scheme", "dynamic") != "dynamic" ||
      !block.is_array() || block.size() != 2 || !std::ranges::all_of(block, is_size)) {
    Refuse("quantization_config", given);
  }
  return {"fp8", block.get<Shape>()};
}

Strings ReadEosIds(std::string_view json) {
  const Json file = ParseObject(json);
  Strings ids;
  std::set<std::string_view> known;
  const std::optional<Model> model = FindModel(file, known);
  const Json listed = Get(file, "eos_token_id", model ? Get(model->fields, "eos_token_id") : Json());
  for (const Json& id : listed) {  // A number is its own list.
    Require(id.is_number_unsigned() && id <= INT32_MAX, "eos_token_id has {:.200}, which is not an id", id.dump());
    ids.push_back(id.dump());
  }
  return ids;
}

}  // namespace weft
