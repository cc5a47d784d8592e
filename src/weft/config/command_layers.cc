#include <algorithm>

#include "weft/base/process.h"
#include "weft/base/text.h"
#include "weft/config/interpolate.h"
#include "weft/config/keys.h"
#include "weft/config/layers.h"
#include "weft/config/older_names.h"
#include "weft/config/other_keys.h"
#include "weft/config/sections.h"
#include "weft/config/words.h"

namespace weft {
namespace {

Yaml ReadValue(std::string_view name, std::string_view text) {
  Require(name != "base_config", "it belongs in a YAML file; give the file as the first argument");
  Require(ScanUtf8(text).valid == text.size(), "the value is not valid UTF-8");
  const Key* key = FindKey(name);
  const bool as_typed = key != nullptr && key->rule.prose && !(key->Default() == "[]" && text.starts_with('['));
  return as_typed ? Yaml::Scalar(EscapeReferences(text)) : ParseValue(text);
}

std::string WhyNotASetting(const std::string& argument) {
  if (IsConfigFile(argument)) return "give one config file, as the first argument; it can name another in base_config";
  if (argument.starts_with('-')) return "settings are written key=value, without dashes";
  return "expected key=value, without spaces around =; put a value with spaces in quotes";
}

}  // namespace

Layer ReadArgumentLayer(std::span<const std::string> args, Remarks& remarks) {
  Layer layer;
  const auto give = [&](std::string_view name, const Yaml& value) {
    const std::string key = TableName(name);
    if (layer.contains(key) && !SameMeaning(layer[key].value, value)) {
      remarks.notes.push_back(fmt::format("{} is given more than once; only the last counts", key));
    }
    layer[key] = {value};
  };
  for (const std::string& argument : args) {
    const size_t equals = argument.find('=');
    const std::string key = argument.substr(0, equals);
    if (equals == std::string::npos || key.empty() || key.starts_with('-')) {
      remarks.Fault(Yaml::Scalar(key.empty() ? argument.substr(0, 1) : key).Show(), WhyNotASetting(argument));
      continue;
    }
    remarks.Try(key, [&] {
      const Yaml value = ReadValue(TableName(key), argument.substr(equals + 1));
      if (value.kind != Yaml::Kind::kMap || !IsSection(key)) return give(key, value);
      for (size_t i = 0; i + 1 < value.items.size(); i += 2) give(key + "." + value.items[i].text, value.items[i + 1]);
    });
  }
  return WithNewerNames(std::move(layer), remarks);
}

Layer ReadEnvironmentLayer(Remarks& remarks) {
  Layer layer;
  for (char** entry = EnvironmentEntries(); *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (!text.starts_with("M_") || equals == text.npos) continue;
    const std::string variable(text.substr(0, equals));
    const std::string key = TableName(Lower(variable.substr(2)));
    // Other programs have M_ variables too, so an unknown one is no error.
    if (FindKey(key) == nullptr && FindOtherKey(key) == nullptr &&
        std::ranges::count(OlderNames(), key, &OlderName::name) == 0) {
      remarks.notes.push_back(fmt::format("{} is ignored: there is no key {}{}", variable, key, SuggestKey(key)));
      continue;
    }
    remarks.Try(variable, [&] { layer[key] = {ReadValue(key, text.substr(equals + 1)), variable}; });
  }
  return WithNewerNames(std::move(layer), remarks);
}

}  // namespace weft
