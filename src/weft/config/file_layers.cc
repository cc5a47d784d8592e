#include <algorithm>
#include <set>
#include <vector>

#include "weft/base/text.h"
#include "weft/config/axis_rules.h"
#include "weft/config/keys.h"
#include "weft/config/layers.h"
#include "weft/config/older_names.h"
#include "weft/config/other_keys.h"
#include "weft/config/presets.h"
#include "weft/config/sections.h"
#include "weft/config/words.h"

namespace weft {
namespace {

using enum Yaml::Kind;

constexpr int64_t kMostFileBytes = 1 << 20;
constexpr size_t kLongestChain = 64;

bool IsAbsent(const Path& path) {
  std::error_code ignored;  // Any other fault is reported by the read.
  return std::filesystem::symlink_status(path, ignored).type() == std::filesystem::file_type::not_found;
}

bool IsBase(const Path& path) { return path.filename() == "base.yml"; }

bool IsDefault(std::string_view name, const Yaml& value) {
  if (const Key* key = FindKey(name)) {
    return SameMeaning(value, ParseValue(key->Default())) || (key->rule.nullable && value.IsNone());
  }
  const OtherKey* other = FindOtherKey(name);
  return other != nullptr && (other->DefaultIsOpen() || SameMeaning(value, ParseValue(other->default_value)));
}

// Whether this is what MaxText's own base.yml says, which for a few keys is not how Weft spells its default.
bool IsAsShipped(std::string_view name, const Yaml& value) {
  if (name == "hardware") return value.text == "tpu";
  if (name == "grain_packing_type") return value.text == "first_fit";
  if (name == "use_truncation") return value.AsBool() == true;
  if (name == "data_sharding" && value.items.size() == 1) return IsDefault(name, value.items[0]);
  if (name != "logical_axis_rules") return IsDefault(name, value);
  Config config;
  return Remarks().Try("", [&] { FindKey(name)->Set(config, value); }) && ActAsDefaultRules(config.logical_axis_rules);
}

// A section such as lora becomes dotted keys. Any other map is the value of its key.
void Flatten(const Yaml& map, const std::string& prefix, std::string_view file, Layer& layer, Remarks& remarks) {
  std::set<std::string> given;
  for (size_t i = 0; i + 1 < map.items.size(); i += 2) {
    const std::string name = prefix + map.items[i].text;
    const Yaml& value = map.items[i + 1];
    if (IsSection(name) && (value.kind == kMap || value.kind == kNull)) {
      Flatten(value, name + ".", file, layer, remarks);
      continue;
    }
    const std::string key = TableName(name);
    const std::string origin = fmt::format("{}:{}", file, map.items[i].line);
    const auto [first, is_new] = layer.emplace(key, Setting{value, origin});
    // MaxText has a few keys both in a section and outside it.
    const bool twin = given.insert(name).second && SameMeaning(first->second.value, value);
    if (!is_new && !twin) remarks.Fault(origin, fmt::format("{} is also at {}; keep one", key, first->second.origin));
  }
}

Layer ParseLayer(std::string_view text, std::string_view file, Remarks& remarks) {
  const Yaml root = ParseYaml(text, file);
  Require(root.kind == kMap || root.kind == kNull, "{}:{}: expected lines of the form `key: value`", file, root.line);
  if (root.kind == kNull) remarks.notes.push_back(fmt::format("{} has no keys", file));
  Layer layer;
  Flatten(root, "", file, layer, remarks);
  return WithNewerNames(std::move(layer), remarks);
}

Layer ReadOneFile(const Path& path, Remarks& remarks) {
  Layer layer;
  remarks.Try("", [&] { layer = ParseLayer(ReadText(path, kMostFileBytes), path.string(), remarks); });
  return layer;
}

Layer PresetLayer(std::string_view keys, const std::string& origin, Remarks& remarks) {
  Layer layer = ParseLayer(fmt::format("{{{}}}", keys), origin, remarks);
  for (auto& [key, setting] : layer) setting.origin = origin;
  return layer;
}

// MaxText's file of a model, used as a config, would otherwise lose what MaxText derives from model_name.
void AddImpliedKeys(const Path& path, Layer& layer, Remarks& remarks) {
  const Preset* preset = FindPreset(path.stem().string());
  if (preset == nullptr || layer.contains("model_name") || !layer.contains("decoder_block")) return;
  for (auto& [key, setting] : layer) setting.of_model = true;
  for (const auto& [key, setting] : PresetLayer(preset->implied, path.string(), remarks)) {
    if (!layer.emplace(key, setting).second) continue;
    remarks.notes.push_back(fmt::format("the name of {} implies {}={}", path.string(), key, setting.value.text));
  }
}

// Beside the file that names it, or else in the MaxText configs folder that this file lies under.
Path FindBaseConfig(const Path& child, const Path& name) {
  Path beside = child.parent_path() / name;
  if (!IsAbsent(beside)) return beside;
  Path folder = std::filesystem::absolute(child).lexically_normal().parent_path();
  for (; folder.has_relative_path(); folder = folder.parent_path()) {
    if (!IsAbsent(folder / "base.yml") && !IsAbsent(folder / "models") && !IsAbsent(folder / name))
      return folder / name;
  }
  return beside;
}

// Each entry is "key" or "key=value". An entry lapses once the user edits its key's line.
void DropUnsetKeys(Layer& layer) {
  const auto list = layer.extract(std::string(kUnsetKeys));
  if (!list) return;
  for (const Yaml& item : list.mapped().value.items) {
    const size_t equals = item.text.find('=');
    const auto found = layer.find(item.text.substr(0, equals));
    if (found == layer.end()) continue;
    const Yaml& value = found->second.value;
    const bool unedited = equals == std::string::npos ? IsDefault(found->first, value)
                                                      : SameMeaning(value, ParseValue(item.text.substr(equals + 1)));
    if (unedited) layer.erase(found);
  }
}

// Only MaxText's own dumps give emb_dim. They spell out every key, also those that MaxText then passes over: what it
// derives from model_name, the schedule of sparsity, and the experts of a model that has none.
void DropUnheededKeys(Layer& layer, Remarks& remarks) {
  if (!layer.contains("emb_dim")) return;
  const auto at_default = [&](const std::string& key) {
    return layer.contains(key) && IsDefault(key, layer[key].value);
  };
  Strings keys{"weight_sparsity_start_step", "weight_sparsity_update_step"};
  if (const Preset* preset = layer.contains("model_name") ? FindPreset(layer["model_name"].value.text) : nullptr) {
    for (const auto& [key, setting] : PresetLayer(preset->implied, "", remarks)) keys.push_back(key);
  }
  for (const std::string& key : keys) {
    if (at_default(key)) layer.erase(key);
  }
  if (!at_default("num_experts")) return;
  for (const char* key : {"base_moe_mlp_dim", "moe_mlp_dim", "shared_experts", "load_balance_loss_weight"})
    layer.erase(key);
}

Layer ReadChain(const Path& path, std::vector<Path> children, Remarks& remarks) {
  if (IsAbsent(path)) {
    Require(IsBase(path), "the config file {} does not exist", path.string());
    return {};
  }
  std::error_code ignored;
  const auto is_this = [&](const Path& child) { return std::filesystem::equivalent(child, path, ignored); };
  Require(std::ranges::none_of(children, is_this), "base_config leads back to {}", path.string());
  Require(children.size() < kLongestChain, "base_config leads through more than {} files", kLongestChain);
  children.push_back(path);

  Layer layer = ReadOneFile(path, remarks);
  AddImpliedKeys(path, layer, remarks);
  remarks.Try(path.string(), [&] { DropUnsetKeys(layer); });
  if (!IsBase(path)) DropUnheededKeys(layer, remarks);
  if (IsBase(path)) {
    for (auto& [key, setting] : layer) setting.in_base = true;
  }
  if (const auto base = layer.find("base_config"); base != layer.end()) {
    const Setting& name = base->second;
    if (!name.value.IsNone() && !name.value.text.empty()) {
      remarks.Try(name.origin,
                  [&] { layer.merge(ReadChain(FindBaseConfig(path, name.value.text), children, remarks)); });
    }
  }
  return layer;
}

}  // namespace

bool IsConfigFile(std::string_view argument) {
  const std::string name = Lower(argument);
  if (!name.ends_with(".yml") && !name.ends_with(".yaml")) return false;
  return name.find('=') == name.npos || name.find('/') < name.find('=') || !IsAbsent(argument);
}

Layer ReadFileLayer(const Path& path, Remarks& remarks) {
  Layer layer;
  if (IsBase(path) && IsAbsent(path)) {
    remarks.notes.push_back(fmt::format("{} does not exist, so it stands for the built-in defaults", path.string()));
  }
  remarks.Try("", [&] { layer = ReadChain(path, {}, remarks); });
  std::erase_if(layer,
                [](const auto& entry) { return entry.second.in_base && IsAsShipped(entry.first, entry.second.value); });
  return layer;
}

Layer ReadModelLayer(const Setting& name, const Path& config_file, Remarks& remarks) {
  const std::string& model = name.value.text;
  if (model == "default") return {};
  const Preset* preset = FindPreset(model);
  const std::string origin = "model_name=" + model;
  const Path folder = config_file.parent_path();
  for (const Path& models : {folder / "models", folder / "../models"}) {
    const Path file = models / (model.substr(0, preset == nullptr ? model.size() : model.find("-Instruct")) + ".yml");
    if (config_file.empty() || IsMissingModel(model) || IsAbsent(file)) continue;
    Layer layer = ReadOneFile(file, remarks);
    if (const auto base = layer.extract("base_config"); base && !IsBase(base.mapped().value.text)) {
      remarks.Fault(base.mapped().origin, "a model's file cannot have a base_config; copy those keys in");
    }
    if (preset != nullptr) layer.merge(PresetLayer(preset->implied, origin, remarks));
    return layer;
  }
  if (preset != nullptr) {
    Layer layer;
    for (const std::string& keys : preset->AllKeys()) layer.merge(PresetLayer(keys, origin, remarks));
    return layer;
  }
  const bool missing = IsMissingModel(model);
  remarks.Fault(name.origin, fmt::format("model_name {} is {}; `weft models` lists the built-in ones{}",
                                         name.value.Show(), missing ? "not implemented yet" : "unknown",
                                         missing ? "" : DidYouMean(model, PresetNames())));
  return {};
}

}  // namespace weft
