#include "weft/config/reference.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "weft/base/error.h"
#include "weft/config/derived.h"
#include "weft/config/keys.h"
#include "weft/config/older_names.h"
#include "weft/config/other_keys.h"
#include "weft/config/presets.h"
#include "weft/config/sections.h"
#include "weft/config/words.h"

namespace weft {
namespace {

std::string Paragraph(std::string text, size_t indent) {
  std::ranges::replace(text, ' ', '|');
  const auto words = Words(text);
  return Wrap(Strings(words.begin(), words.end()), indent, 100);
}

std::string Meaning(const Key& key) {
  return Paragraph(std::string(key.help) + (key.rule.choices.empty() ? "" : fmt::format(" Takes {}.", key.Accepts())),
                   6);
}

std::string ImplementedTables() {
  std::string text;
  std::string_view group;
  for (const Key& key : Keys()) {
    if (key.group != group) {
      text += fmt::format("\n### {}\n\n| Key | Default | Takes | Meaning |\n| --- | --- | --- | --- |\n",
                          group = key.group);
    }
    text += fmt::format("| `{}` | `{}` | {} | {} |\n", key.name, key.Default(), key.Accepts(), key.help);
  }
  return text;
}

std::string DerivedTable() {
  std::string text = "| Key | To change it, set | Meaning |\n| --- | --- | --- |\n";
  for (const DerivedKey& key : DerivedKeys())
    text += fmt::format("| `{}` | {} | {} |\n", key.name, key.source, key.help);
  return text;
}

std::string OlderTable() {
  std::string text = "| Older name | Sets |\n| --- | --- |\n";
  for (const auto& [name, now] : OlderNames())
    text += fmt::format("| `{}` | `{}` |\n", name, fmt::join(Words(now), "`, `"));
  return text;
}

std::string OtherLists(bool refused) {
  std::map<std::string_view, Strings> lists;
  for (const OtherKey& key : OtherKeys()) {
    if (key.derived || key.refused != refused) continue;
    Strings& list = lists[key.why];
    list.push_back(fmt::format("`{}`", key.name));
    if (key.harmless.empty()) continue;
    list.back() += fmt::format(" (may be {} or {})", key.default_value, fmt::join(Words(key.harmless), " or "));
  }
  std::string text;
  for (const auto& [why, keys] : lists) text += fmt::format("\nBecause {}:\n\n{}", why, Wrap(keys, 0, 120));
  return text;
}

}  // namespace

std::string KeyHelp(std::string_view word) {
  std::string text;
  std::string_view group;
  bool names_models = false;
  for (const Key& key : Keys()) {
    if (Lower(fmt::format("{} {}", key.name, key.group)).find(Lower(word)) == std::string::npos) continue;
    if (key.group != group)
      text += fmt::format("{}{} keys, with their defaults:\n", text.empty() ? "" : "\n", group = key.group);
    text += fmt::format("  {}={}\n{}", key.name, key.Default(), Meaning(key));
    names_models = names_models || key.name == "model_name";
  }
  return names_models
             ? fmt::format("{}\nModels:\n{}", text, Paragraph(fmt::format("{}", fmt::join(PresetNames(), ", ")), 2))
             : text;
}

std::string DescribeKey(std::string_view name) {
  const Key* key = FindKey(name);
  Require(key != nullptr, "there is no key {}", name);
  return fmt::format("  {}\n{}", name, Meaning(*key));
}

std::string KeyReference() {
  return fmt::format(
      "# Config reference\n\n"
      "`weft config --reference` writes this page. [config.md](config.md) says how a config is put together.\n\n"
      "## Implemented keys\n\nThe built-in values of `model_name` are {}.\n{}\n"
      "## Derived values\n\nThese follow from other keys. A config may give one only if it agrees.\n\n{}\n"
      "## Older names\n\n{}\n"
      "## Keys without effect\n\nThese keys of MaxText cannot change Weft's results. "
      "A run names those that are away from their defaults.\n{}\n"
      "## Refused keys\n\nThese keys of MaxText are errors when they are away from their defaults.\n{}",
      fmt::join(PresetNames(), ", "), ImplementedTables(), DerivedTable(), OlderTable(), OtherLists(false),
      OtherLists(true));
}

std::string KeyCoverage() {
  const Strings nested = NestedNames();
  std::map<std::string_view, std::string_view> statuses;
  for (const std::string& name : nested) statuses[name] = "implemented";
  for (const Key& key : Keys()) statuses[key.name] = "implemented";
  for (const OtherKey& key : OtherKeys()) {
    statuses[key.name] = key.derived ? "implemented" : (key.refused ? "refused" : "no-effect");
  }
  std::string text;
  for (const auto& [name, status] : statuses) text += fmt::format("{}\t{}\n", name, status);
  return text;
}

}  // namespace weft
