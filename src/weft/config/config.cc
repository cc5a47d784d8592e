#include "weft/config/config.h"

#include <algorithm>
#include <bit>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/config/axis_rules.h"
#include "weft/config/derived.h"
#include "weft/config/interpolate.h"
#include "weft/config/keys.h"
#include "weft/config/layers.h"
#include "weft/config/presets.h"
#include "weft/config/words.h"

namespace weft {
namespace {

const Key& KeyNamed(std::string_view name) {
  const Key* key = FindKey(name);
  Require(key != nullptr, "this version of Weft does not implement the key {}", name);
  return *key;
}

// The value as a file must spell it, so that a ${ in it is not taken for a reference.
std::string ForFile(const Yaml& value) {
  if (value.kind != Yaml::Kind::kList) return QuoteYaml(EscapeReferences(value.text));
  std::string items;
  for (const Yaml& item : value.items) items += (items.empty() ? "" : ", ") + ForFile(item);
  return "[" + items + "]";
}

// Rounds down, as MaxText does, but 0.29 of 100 devices is 29 rows.
int64_t RowsOn(int64_t devices, double each) {
  return static_cast<int64_t>(each * static_cast<double>(devices) + 1e-6);
}

}  // namespace

int64_t Config::BatchRows() const { return RowsOn(device_count, per_device_batch_size); }

int64_t Config::EvalRows() const {
  return eval_per_device_batch_size == 0 ? BatchRows() : RowsOn(device_count, eval_per_device_batch_size);
}

bool Config::IsSet(std::string_view key) const { return set_keys.contains(KeyNamed(key).name); }

void Config::Choose(std::string_view key, std::string_view yaml_value) {
  Require(!IsSet(key), "cannot choose {}: the config sets it", key);
  KeyNamed(key).Restore(*this, yaml_value);
  Derive();
}

std::map<std::string, std::string> Config::Values() const {
  std::map<std::string, std::string> values;
  for (const Key& key : Keys()) values.emplace(key.name, key.Get(*this));
  return values;
}

// Successive doublings go to the heads and the MLP, then to the width, then to the depth.
void Config::Derive() {
  const int doublings = std::countr_zero(static_cast<uint64_t>(global_parameter_scale));
  num_query_heads = base_num_query_heads << (doublings + 2) / 3;
  num_kv_heads = base_num_kv_heads << (doublings + 2) / 3;
  mlp_dim = base_mlp_dim << (doublings + 2) / 3;
  moe_mlp_dim = base_moe_mlp_dim > 0 ? base_moe_mlp_dim << (doublings + 2) / 3 : base_moe_mlp_dim;
  emb_dim = base_emb_dim << (doublings + 1) / 3;
  num_decoder_layers = base_num_decoder_layers << doublings / 3;
  ApplyCustomMesh(*this);
}

Config ConfigFromValues(const std::map<std::string, std::string>& values) {
  Config config;
  for (const auto& [key, value] : values) config.Choose(key, value);
  return config;
}

std::string ToYaml(const Config& config) {
  std::string text;
  Strings unset;
  std::string_view group;
  for (const Key& key : Keys()) {
    if (key.name == "base_config") continue;  // Its values are all here.
    if (key.group != group) text += fmt::format("{}# {}\n", text.empty() ? "" : "\n", group = key.group);
    std::string value = key.Get(config);
    if (value.find("${") != value.npos) value = ForFile(ParseValue(value));
    // So are those of a model's file, which will not lie beside this one.
    const bool own_model = key.name == "model_name" && std::ranges::count(PresetNames(), config.model_name) == 0;
    text += fmt::format("{}{}: {}\n", own_model ? "# " : "", key.name, value);
    if (config.IsSet(key.name)) continue;
    unset.push_back(value == key.Default() ? std::string(key.name) : QuoteYaml(fmt::format("{}={}", key.name, value)));
  }
  text += fmt::format("\n# Derived, for {}\n", Counted(config.device_count, "device"));
  for (const DerivedKey& key : DerivedKeys()) {
    const auto given = config.expected.find(key.name);
    std::string value = given == config.expected.end() ? key.values(config)[0] : given->second;
    if (value.find("${") != value.npos) value = ForFile(ParseValue(value));
    text += fmt::format("{}: {}\n", key.name, value);
    if (given == config.expected.end()) unset.push_back(QuoteYaml(fmt::format("{}={}", key.name, value)));
  }
  for (std::string& entry : unset) entry += ',';
  return fmt::format("{}\n# Nobody set these, and they stay unset until their lines above are edited.\n{}: [\n{}  ]\n",
                     text, kUnsetKeys, Wrap(unset, 2, 120));
}

}  // namespace weft
