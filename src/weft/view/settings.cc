#include "weft/view/settings.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "weft/base/error.h"
#include "weft/base/text.h"
#include "weft/config/keys.h"
#include "weft/config/layers.h"
#include "weft/config/words.h"

namespace weft::view {
namespace {

constexpr std::string_view kPlaceKeys =
    "run_name|base_output_directory|metrics_file|metrics_dir|checkpoint_dir|tensorboard_dir|managed_mldiagnostics_dir";

std::string OnOneLine(const Yaml& value, bool nested = false) {
  if (value.kind == Yaml::Kind::kNull) return "null";
  if (value.kind == Yaml::Kind::kScalar) {
    const bool plain =
        !value.text.empty() && value.text.find_first_of(nested ? ",:[]{}#*&'\"\n" : "\n") == std::string::npos;
    return plain ? value.text : QuoteYaml(value.text);
  }
  std::string text;
  const bool map = value.kind == Yaml::Kind::kMap;
  for (size_t i = 0; i < value.items.size(); ++i) {
    text += (i == 0 ? "" : map && i % 2 == 1 ? ": " : ", ") + OnOneLine(value.items[i], true);
  }
  return map ? "{" + text + "}" : "[" + text + "]";
}

// As in "DecoderBlockType.LLAMA2".
bool IsPythonEnum(std::string_view text) {
  constexpr std::string_view kCapitals = "ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
  const size_t dot = text.find('.');
  return dot != text.npos && dot + 1 < text.size() && text[0] >= 'A' && text[0] <= 'Z' &&
         text.find_first_not_of(kCapitals, dot + 1) == text.npos;
}

Yaml MeaningOf(std::string_view name, std::string text) try {
  if (const Key* key = FindKey(name); key != nullptr && key->rule.nullable && Yaml::Scalar(text).IsNone()) {
    text = key->Default();
  }
  if (IsPythonEnum(text)) return Yaml::Scalar(Lower(text.substr(text.find('.') + 1)));
  if (text.starts_with('(') || text.starts_with('[')) {
    std::ranges::replace(text, '(', '[');
    std::ranges::replace(text, ')', ']');
  }
  return ParseValue(text);
} catch (const Error&) {
  return Yaml::Scalar(text);
}

KeyRow::Kind KindOf(const KeyRow& row) {
  using enum KeyRow::Kind;
  const Setting* first = *std::ranges::find_if(row.settings, std::identity());
  const auto differs = [&](const Setting* other) {
    return other != nullptr && other->value != first->value &&
           !SameMeaning(MeaningOf(row.key, first->value), MeaningOf(row.key, other->value));
  };
  if (std::ranges::any_of(row.settings, differs)) return Contains(kPlaceKeys, row.key) ? kPlace : kDiffers;
  return std::ranges::all_of(row.settings, std::identity()) ? kSame : kPartial;
}

}  // namespace

std::map<std::string, Setting> ReadSettings(const Path& file) {
  const Yaml root = ParseYaml(ReadText(file, 1 << 22), file.string());
  Require(root.kind == Yaml::Kind::kMap, "{} is not a map of keys to values", file.string());
  std::map<std::string, Setting> settings;
  const Yaml* unset = nullptr;
  for (size_t i = 0; i + 1 < root.items.size(); i += 2) {
    const std::string& name = root.items[i].text;
    if (name == kUnsetKeys) {
      unset = &root.items[i + 1];
    } else if (const Key* key = FindKey(name); key == nullptr || !key->rule.secret) {
      settings[name] = {OnOneLine(root.items[i + 1])};
    }
  }
  if (unset == nullptr) return settings;
  // It lists a default by its name, and what Weft chose or derived as name=value.
  for (auto& [name, setting] : settings) {
    setting.given = std::ranges::count(unset->items, name, &Yaml::text) == 0 && FindKey(name) != nullptr;
  }
  return settings;
}

std::vector<KeyRow> CompareSettings(std::span<const History> runs) {
  std::map<std::string_view, std::vector<const Setting*>> by_key;
  for (size_t i = 0; i < runs.size(); ++i) {
    for (const auto& [key, setting] : runs[i].config) by_key.try_emplace(key, runs.size()).first->second[i] = &setting;
  }
  std::vector<KeyRow> rows;
  for (auto& [key, settings] : by_key) {
    KeyRow& row = rows.emplace_back(KeyRow{.key = std::string(key), .settings = std::move(settings)});
    row.kind = KindOf(row);
  }
  return rows;
}

}  // namespace weft::view
