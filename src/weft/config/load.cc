#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "weft/base/log.h"
#include "weft/config/axis_rules.h"
#include "weft/config/checks.h"
#include "weft/config/config.h"
#include "weft/config/data_keys.h"
#include "weft/config/derived.h"
#include "weft/config/interpolate.h"
#include "weft/config/keys.h"
#include "weft/config/layers.h"
#include "weft/config/other_keys.h"
#include "weft/config/published.h"
#include "weft/config/sections.h"
#include "weft/config/words.h"

namespace weft {
namespace {

constexpr size_t kLongestReferenceChain = 32;
constexpr std::string_view kRules = "logical_axis_rules";

std::string_view Where(const Setting& setting) {
  return setting.origin.empty() ? std::string_view("the command line") : setting.origin;
}

// A scalar, or lists of them, as ParseValue reads it back.
std::string WriteValue(const Yaml& value) {
  if (value.kind != Yaml::Kind::kList) return value.AsDouble() ? value.text : QuoteYaml(value.text);
  Strings items;
  for (const Yaml& item : value.items) items.push_back(WriteValue(item));
  return fmt::format("[{}]", fmt::join(items, ", "));
}

// As owner/name, where there is no such folder.
bool IsRepositoryName(const std::string& path) {
  std::error_code ignored;
  return std::ranges::count(path, '/') == 1 && !std::filesystem::exists(Path(path).parent_path(), ignored);
}

// Stacks the layers into one, and turns that into a Config.
class Loader {
 public:
  Loader(std::string_view command, const std::map<std::string, std::string>& stored)
      : command_(command), config_(ConfigFromValues(stored)) {
    NameTheRun();  // For ${run_name}.
  }

  Config Load(std::span<const std::string> args) {
    const Path file = !args.empty() && IsConfigFile(args[0]) ? Path(args[0]) : Path();
    const Layer from_file = file.empty() ? Layer() : WithStudentOverrides(ReadFileLayer(file, findings_));
    const Layer from_arguments = WithStudentOverrides(ReadArgumentLayer(args.subspan(file.empty() ? 0 : 1), findings_));
    const Layer from_environment = ReadEnvironmentLayer(findings_);
    const AxisRules first_rules = config_.logical_axis_rules;
    settings_ = from_environment;
    for (const auto& [key, setting] : settings_) {
      const std::string_view over = from_arguments.contains(key) ? ", over the command line" : "";
      findings_.notes.push_back(fmt::format("the environment variable {} sets {}{}", setting.origin, key, over));
    }
    settings_.insert(from_arguments.begin(), from_arguments.end());  // An insert keeps what is there.
    settings_.insert(from_file.begin(), from_file.end());
    GatherMaps(settings_);
    const Layer from_model = ReadModel(file);
    settings_.insert(from_model.begin(), from_model.end());

    for (const auto& [key, setting] : settings_) Apply(key);
    StackRules(first_rules, from_model, from_file, {&from_arguments, &from_environment});
    ImplyDatasetType();
    ImplyLora();
    ImplyPacking(config_);
    ImplyMethod();
    FindWeights();
    FindTokenizer();
    NameTheRun();
    config_.Derive();
    CheckModelOverrides(from_model, from_file);
    CheckConflicts();
    CheckExpected();
    Report();
    return config_;
  }

 private:
  void NameTheRun() {
    if (config_.run_name.empty()) config_.run_name = command_;
    if (config_.base_output_directory.empty()) config_.base_output_directory = "out";
  }

  // The value of a key, with its references replaced.
  Yaml Resolve(const std::string& key, Strings users = {}) {
    if (const auto known = resolved_.find(key); known != resolved_.end()) return known->second;
    if (!settings_.contains(key)) {
      if (const Key* implemented = FindKey(key)) return ParseValue(implemented->Get(config_));
      const OtherKey* other = FindOtherKey(key);
      Require(other != nullptr, "${{{}}} is not a key{}", key, SuggestKey(key));
      return ParseValue(other->default_value);
    }
    Require(std::ranges::count(users, key) == 0, "${{{}}} refers to itself", key);
    Require(users.size() < kLongestReferenceChain, "${{{}}} is behind too many other references", key);
    users.push_back(key);
    Yaml value = settings_[key].value;
    Interpolate(value, [&](const std::string& name) { return Resolve(TableName(name), users); });
    return resolved_[key] = value;
  }

  Layer ReadModel(const Path& file) {
    if (!settings_.contains("model_name") || !Apply("model_name")) return {};
    return ReadModelLayer({Yaml::Scalar(config_.model_name), settings_["model_name"].origin}, file, findings_);
  }

  bool Apply(const std::string& name) {
    if (faulty_.contains(name)) return false;
    const bool applied = findings_.Try(settings_[name].origin, [&] {
      if (const Key* key = FindKey(name)) {
        key->Set(config_, Resolve(name));
        // Empty text mostly leaves a key unset, but it turns off the quantization that a run would bring, and a
        // server refuses an empty key.
        const bool empty = key->Get(config_) == "\"\"" && key->Default() == "\"\"";
        if (!empty || name == "quantization" || name == "api_key") config_.set_keys.insert(name);
        return;
      }
      const OtherKey* other = FindOtherKey(name);
      if (other == nullptr) Fail("unknown key {}{}", Yaml::Scalar(name).Show(), SuggestKey(name));
      const Yaml value = Resolve(name);
      if (other->derived) {
        Require(value.kind != Yaml::Kind::kMap, "{} cannot be a map", name);
        if (!value.IsNone()) config_.expected[name] = WriteValue(value);
        return;
      }
      other->Check(value);
      if (!SameMeaning(value, ParseValue(other->default_value))) without_effect_[other->why].push_back(name);
    });
    if (!applied) faulty_.insert(name);
    return applied;
  }

  // As in MaxText, a config file's rules are the whole list, and those of other layers are merged in.
  void StackRules(const AxisRules& first, const Layer& model, const Layer& file,
                  std::initializer_list<const Layer*> above) {
    if (faulty_.contains(kRules)) return;
    AxisRules rules = first;
    const auto stack = [&](const Layer& layer, bool replaces) {
      const auto found = layer.find(kRules);
      if (found == layer.end()) return;
      findings_.Try(found->second.origin, [&] {
        Yaml value = found->second.value;
        Interpolate(value, [&](const std::string& name) { return Resolve(name); });
        FindKey(kRules)->Set(config_, value);
        rules = MergeRules(replaces ? AxisRules() : rules, config_.logical_axis_rules);
      });
    };
    // A model's file has only its own rules, and an older base.yml lacks names that the layers now have.
    const auto in_file = file.find(kRules);
    const bool whole = in_file != file.end() && !in_file->second.in_base && !in_file->second.of_model;
    if (!whole) stack(file, false);
    stack(model, config_.override_logical_axis_rules);
    if (whole) stack(file, true);
    for (const Layer* layer : above) stack(*layer, config_.override_logical_axis_rules);
    config_.logical_axis_rules = rules;
  }

  // Since MaxText 0.2.7, base.yml says synthetic. That too gives way to files.
  void ImplyDatasetType() {
    const std::string_view implied = ImpliedDatasetType(config_);
    // MaxText's recipes name a data set, and files on the command line take its place.
    const auto typed = [&](const char* key) { return config_.IsSet(key) && settings_[key].origin.empty(); };
    const bool replaced = typed("train_files") && !typed("dataset_type") && Contains("hf|grain", config_.dataset_type);
    if (implied.empty() || (config_.IsSet("dataset_type") && !settings_["dataset_type"].in_base && !replaced)) return;
    config_.set_keys.erase("dataset_type");
    config_.dataset_type = implied;
  }

  // MaxText's sft.yml spells every key of LoRA out, as off. A rank on the command line overrules that.
  void ImplyLora() {
    const bool asked = config_.lora_rank > 0 || !config_.lora_restore_path.empty();
    const auto in_file = [&](const char* key) { return settings_.contains(key) && !settings_[key].origin.empty(); };
    const bool overruled =
        in_file("enable_lora") && !in_file(config_.lora_rank > 0 ? "lora_rank" : "lora_restore_path");
    if (asked && config_.IsSet("enable_lora") && !config_.enable_lora && !overruled) {
      findings_.notes.emplace_back("enable_lora is false, so the other keys of LoRA have no effect");
      config_.lora_rank = 0;
      config_.lora_restore_path = config_.lora_weight_qtype = "";
    } else if (asked) {
      config_.enable_lora = true;
    }
    for (const std::string_view name : KeysOfGroup("LoRA")) {  // Then a restored adapter can bring its own.
      if (FindKey(name)->Get(config_) == FindKey(name)->Default()) config_.set_keys.erase(std::string(name));
    }
  }

  // MaxText selects these two by the program that is run, so its files for them have no key that does.
  void ImplyMethod() {
    const bool taught =
        !config_.teacher.empty() || !config_.teacher_overrides.empty() || !config_.offline_data_dir.empty();
    if (taught && !config_.IsSet("use_distillation")) config_.use_distillation = true;
    if (config_.IsSet("num_generations") && !config_.IsSet("use_grpo") && !ReadsExamples(config_))
      config_.use_grpo = true;
  }

  // MaxText's files name a tokenizer in its own source tree, or a repository of the hub without hf://.
  void FindTokenizer() {
    std::string& path = config_.tokenizer_path;
    std::error_code ignored;
    const Path model = Path(path) / "tokenizer.model";
    const bool wants_model = config_.IsSet("tokenizer_type") && config_.tokenizer_type != "huggingface";
    if (wants_model && !path.empty() && std::filesystem::exists(model, ignored)) path = model;
    if (path.empty() || std::filesystem::exists(path, ignored)) return;
    if (path.starts_with("src/maxtext/assets/") && !config_.load_parameters_path.empty()) {
      findings_.notes.push_back(fmt::format("there is no {} here, so the model's own tokenizer is used", path));
      path.clear();
      config_.set_keys.erase("tokenizer_path");
    } else if (config_.tokenizer_type == "huggingface" && IsRepositoryName(path)) {
      path.insert(0, "hf://");
    }
  }

  void FindWeights() {
    std::string& path = config_.load_parameters_path;
    if (config_.source_checkpoint_layout != "orbax" && IsRepositoryName(path)) path.insert(0, "hf://");
    if (!config_.convert_checkpoint_if_possible || !path.empty() || !config_.load_full_state_path.empty()) return;
    path = PublishedWeights(config_.model_name);
    if (!path.empty()) config_.set_keys.insert("load_parameters_path");
    findings_.notes.push_back(
        path.empty() ? fmt::format("convert_checkpoint_if_possible knows no published weights of model_name={}",
                                   config_.model_name)
                     : fmt::format("convert_checkpoint_if_possible takes the weights from {}", path));
  }

  // Loaded weights, or a teacher's, may yet say what the model is.
  void CheckExpected() {
    if (!findings_.errors.empty() || !(config_.load_parameters_path + config_.load_full_state_path).empty() ||
        config_.init_from_teacher)
      return;
    for (const auto& [name, value] : config_.expected) {
      const DerivedKey* key = FindDerivedKey(name);
      if (!key->needs_devices) findings_.Try(settings_[name].origin, [&] { key->Check(config_); });
    }
  }

  // The run will not be the model that it is named after, so that must be either asked for or said.
  void CheckModelOverrides(const Layer& from_model, const Layer& from_file) {
    for (const auto& [key, model] : from_model) {
      if (FindKey(key) == nullptr || faulty_.contains(key) || key == kRules ||
          Contains("max_target_length|tokenizer_type", key))
        continue;
      const Setting& user = settings_[key];
      if (user.origin == model.origin || SameMeaning(resolved_[key], model.value)) continue;
      const std::string change = fmt::format("{} is {}, where the model {} has {}", key, resolved_[key].Show(),
                                             config_.model_name, model.value.Show());
      const bool file_changes_it = from_file.contains(key) && !SameMeaning(from_file.at(key).value, model.value);
      if (file_changes_it || config_.override_model_config) {
        findings_.notes.push_back(fmt::format("{}: {}", Where(user), change));
      } else {
        findings_.Fault(user.origin, change + "; if you mean it, add override_model_config=true");
      }
    }
  }

  void CheckConflicts() {
    for (const Conflict& conflict : FindConflicts(config_)) {
      const auto keys = Words(conflict.keys);
      if (!conflict.fatal) {
        findings_.notes.push_back(conflict.message);
      } else if (std::ranges::none_of(keys, [&](std::string_view key) { return faulty_.contains(key); })) {
        const auto given = std::ranges::find_if(keys, [&](std::string_view key) { return settings_.contains(key); });
        findings_.Fault(given == keys.end() ? "" : settings_.find(*given)->second.origin, conflict.message);
      }
    }
  }

  void Report() const {
    const Strings& errors = findings_.errors;
    if (errors.size() == 1) throw UsageError(errors[0]);
    Require<UsageError>(errors.empty(), "the config has {} errors:\n  {}", errors.size(), fmt::join(errors, "\n  "));
    for (const std::string& note : findings_.notes) Log("note: {}", note);
    for (const auto& [why, keys] : without_effect_) Log("note: no effect here, as {}: {}", why, fmt::join(keys, ", "));
  }

  std::string_view command_;
  Config config_;
  Layer settings_;
  Remarks findings_;
  std::map<std::string, Yaml> resolved_;
  std::set<std::string, std::less<>> faulty_;
  std::map<std::string_view, Strings> without_effect_;
};

}  // namespace

Config LoadConfig(std::string_view command, std::span<const std::string> args,
                  const std::map<std::string, std::string>& stored) {
  return Loader(command, stored).Load(args);
}

}  // namespace weft
