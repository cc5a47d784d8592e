#include "weft/config/sections.h"

#include <algorithm>
#include <utility>

#include "weft/config/keys.h"
#include "weft/config/other_keys.h"
#include "weft/config/words.h"

namespace weft {
namespace {

constexpr std::string_view kStudent = "student_overrides";
constexpr std::string_view kStudentsMask = "student_params_to_update";
constexpr std::string_view kDebugRl = "debug.rl";  // Its later name is debug.

// Keys whose value is a map, of which each layer may give a part.
constexpr std::string_view kMaps = "teacher_overrides|generation_configs";

constexpr std::pair<std::string_view, std::string_view> kMembers[] = {
    {"dpo", "algo|dpo_beta|dpo_label_smoothing|orpo_lambda|max_prompt_length"},
    {"lora", "enable_lora|lora_rank|lora_alpha|lora_module_path|lora_weight_qtype|lora_tile_size|lora_restore_path"},
    {"rl",
     "num_generations|num_iterations|grpo_beta|grpo_epsilon|epsilon_high|loss_algo|loss_agg_mode|off_policy_steps|"
     "system_prompt|use_agentic_rollout|degenerate_group_masking"},
};

// Takes the keys of a section out of the layer, and gives them by their last parts.
Layer Extract(Layer& layer, std::string_view section) {
  const std::string prefix = fmt::format("{}.", section);
  Layer inside;
  for (auto at = layer.lower_bound(prefix); at != layer.end() && at->first.starts_with(prefix); at = layer.erase(at)) {
    inside.emplace(TableName(at->first.substr(prefix.size())), at->second);
  }
  return inside;
}

// As it would be typed after key=.
std::string Typed(const Yaml& value) {
  if (value.kind != Yaml::Kind::kList) return value.text;
  std::string items;
  for (const Yaml& item : value.items) {
    items += (items.empty() ? "" : ", ") + (item.kind == Yaml::Kind::kList ? Typed(item) : QuoteYaml(item.text));
  }
  return "[" + items + "]";
}

void AddPairs(const std::string& key, const Yaml& value, Yaml& list) {
  if (value.kind != Yaml::Kind::kMap) return list.items.push_back(Yaml::Scalar(key + "=" + Typed(value)));
  for (size_t i = 0; i + 1 < value.items.size(); i += 2) {
    AddPairs(key + "." + value.items[i].text, value.items[i + 1], list);
  }
}

}  // namespace

bool IsSection(std::string_view name) {
  const std::string prefix = fmt::format("{}.", name);
  return name == kStudent || name == "debug" || Contains(kMaps, name) ||
         std::ranges::any_of(kMembers, [&](const auto& section) { return section.first == name; }) ||
         std::ranges::any_of(OtherKeys(), [&](const OtherKey& other) { return other.name.starts_with(prefix); });
}

std::string TableName(std::string_view name) {
  if (FindKey(name) != nullptr || FindOtherKey(name) != nullptr) return std::string(name);
  if (name == kDebugRl) return "debug";
  if (std::ranges::count(NestedNames(), name) > 0) return std::string(name.substr(name.find('.') + 1));
  const auto ends_so = [end = fmt::format(".{}", name)](const OtherKey& other) { return other.name.ends_with(end); };
  const bool unique = std::ranges::count_if(OtherKeys(), ends_so) == 1;
  return std::string(unique ? std::ranges::find_if(OtherKeys(), ends_so)->name : name);
}

Strings NestedNames() {
  Strings names{std::string(kStudent), std::string(kStudentsMask), std::string(kDebugRl)};
  for (const auto& [section, members] : kMembers) {
    names.emplace_back(section);
    for (const std::string_view member : Words(members)) {
      if (FindKey(member) != nullptr) names.push_back(fmt::format("{}.{}", section, member));
    }
  }
  return names;
}

Layer WithStudentOverrides(Layer layer) {
  Layer student = Extract(layer, kStudent);
  if (const auto mask = layer.extract(std::string(kStudentsMask)); mask && !mask.mapped().value.IsNone()) {
    student.emplace("trainable_parameters_mask", mask.mapped());
  }
  student.merge(layer);
  return student;
}

void GatherMaps(Layer& layer) {
  for (const std::string_view map : Words(kMaps)) {
    for (const auto& [key, setting] : Extract(layer, map)) {
      Yaml& list = layer.try_emplace(std::string(map), Setting{{}, setting.origin}).first->second.value;
      if (list.kind == Yaml::Kind::kScalar) list.items = {Yaml::Scalar(std::exchange(list.text, ""))};
      list.kind = Yaml::Kind::kList;
      AddPairs(key, setting.value, list);
    }
  }
}

}  // namespace weft
