#include "weft/pretrained/peft_config.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "weft/base/error.h"
#include "weft/base/pattern.h"
#include "weft/base/shallow_json.h"
#include "weft/config/words.h"

namespace weft {
namespace {

using OrderedJson = nlohmann::ordered_json;
using Patterns = std::vector<std::pair<std::string, double>>;

constexpr int kMostKeys = 2048;
constexpr double kMostRank = 4096;

// The tensors show which modules were chosen, and the others only steer training.
constexpr std::string_view kHarmless =
    "target_modules|target_parameters|exclude_modules|layers_to_transform|layers_pattern|lora_dropout|fan_in_fan_out|"
    "inference_mode|peft_version|auto_mapping|megatron_core|qalora_group_size|ensure_weight_tying|runtime_config|"
    "eva_config";

// The other ways to start an adapter also change the base.
constexpr std::string_view kPlainStarts = "gaussian|eva|orthogonal";

bool IsOff(const OrderedJson& value) { return value.empty() || value == false; }
bool IsRank(const OrderedJson& value) { return value.is_number_integer() && value >= 1 && value <= kMostRank; }
bool IsAlpha(const OrderedJson& value) { return value.is_number() && value > 0 && value < 1e30; }

bool ReadPatterns(const OrderedJson& value, bool (*allows)(const OrderedJson&), Patterns& patterns) {
  if (!value.is_object()) return value.is_null();
  for (const auto& [pattern, number] : value.items()) {
    if (!allows(number)) return false;
    patterns.emplace_back(pattern, number.get<double>());
  }
  return true;
}

// False if Weft does not implement the value.
bool ReadField(const std::string& field, const OrderedJson& value, PeftConfig& config) {
  if (field == "r" && IsRank(value)) return value.get_to(config.rank), true;
  if (field == "lora_alpha" && IsAlpha(value)) return value.get_to(config.alpha), true;
  if (field == "use_rslora" && value.is_boolean()) return value.get_to(config.root_of_rank), true;
  if (field == "r" || field == "lora_alpha") return false;
  if (field == "rank_pattern") return ReadPatterns(value, IsRank, config.ranks);
  if (field == "alpha_pattern") return ReadPatterns(value, IsAlpha, config.alphas);
  if (field == "base_model_name_or_path" || field == "revision") return value.is_string() || value.is_null();
  if (field == "peft_type") return value == "LORA";
  if (field == "task_type") return value == "CAUSAL_LM" || value.is_null();
  if (field == "bias") return value == "none";
  if (field == "init_lora_weights") {
    return value.is_boolean() || (value.is_string() && Contains(kPlainStarts, value.get<std::string>()));
  }
  return Contains(kHarmless, field) || IsOff(value);
}

double ValueFor(const std::string& module, const Patterns& patterns, double usual) {
  for (const auto& [pattern, value] : patterns) {
    if (MatchNames(fmt::format(R"((.*\.)?({}))", pattern), {module}, Extent::kWhole)[0]) return value;
  }
  return usual;
}

// PEFT's ranks must be integers, and its users' tools expect that of alpha where it is one.
OrderedJson Number(double value) {
  return value == std::round(value) ? OrderedJson(std::llround(value)) : OrderedJson(value);
}

OrderedJson ToJson(const Patterns& patterns) {
  OrderedJson json = OrderedJson::object();
  for (const auto& [pattern, value] : patterns) json[pattern] = Number(value);
  return json;
}

}  // namespace

int64_t PeftConfig::Rank(const std::string& module) const {
  return std::llround(ValueFor(module, ranks, static_cast<double>(rank)));
}

double PeftConfig::Scale(const std::string& module) const {
  const auto own = static_cast<double>(Rank(module));
  return ValueFor(module, alphas, alpha) / (root_of_rank ? std::sqrt(own) : own);
}

PeftConfig ReadPeftConfig(std::string_view text) {
  RequireShallow(text, kMostJsonNesting, "it", kMostKeys);
  const OrderedJson json = OrderedJson::parse(text, nullptr, /*allow_exceptions=*/false);
  Require(json.is_object(), "it is not a JSON object");
  Require(json.contains("peft_type") && json["peft_type"] == "LORA", "its peft_type must be LORA");
  PeftConfig config;
  for (const auto& [field, value] : json.items()) {
    Require(ReadField(field, value, config), "{:.100} is {:.200}, which Weft does not implement", field, value.dump());
  }
  const auto text_of = [&](const char* field) {
    return json.value(field, OrderedJson()).is_string() ? json.value(field, "") : "";
  };
  config.base = text_of("base_model_name_or_path");
  if (const std::string revision = text_of("revision"); !revision.empty()) config.base += "@" + revision;
  return config;
}

std::string WritePeftConfig(const PeftConfig& config) {
  const size_t at = config.base.starts_with('/') ? std::string::npos : config.base.find('@');
  const OrderedJson json{
      {"peft_type", "LORA"},
      {"task_type", "CAUSAL_LM"},
      {"base_model_name_or_path", config.base.substr(0, at)},
      {"revision", at == std::string::npos ? OrderedJson() : OrderedJson(config.base.substr(at + 1))},
      {"r", config.rank},
      {"lora_alpha", Number(config.alpha)},
      {"rank_pattern", ToJson(config.ranks)},
      {"alpha_pattern", ToJson(config.alphas)},
      {"target_modules", config.targets},
      {"fan_in_fan_out", config.inputs_first},
      {"lora_dropout", 0.0},
      {"bias", "none"},
      {"inference_mode", true}};
  return json.dump(2, ' ', false, OrderedJson::error_handler_t::replace) + "\n";
}

}  // namespace weft
