#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "weft/base/error.h"
#include "weft/config/config.h"
#include "weft/config/yaml.h"

namespace weft {

// The name under which a file that ToYaml wrote lists the keys that nobody set.
constexpr std::string_view kUnsetKeys = "unset_keys";

struct Setting {
  Yaml value;
  std::string origin;     // As in "my.yml:3" or "M_STEPS".
  bool in_base = false;   // It is in a base.yml.
  bool of_model = false;  // It is in a file of a built-in model.
};

// What one source gives, by dotted key.
using Layer = std::map<std::string, Setting, std::less<>>;

// Errors are gathered, so that the user sees them all at once. Notes are logged if there are none.
struct Remarks {
  Strings errors;
  Strings notes;

  void Fault(std::string_view origin, std::string_view message) {
    errors.push_back(origin.empty() ? std::string(message) : fmt::format("{}: {}", origin, message));
  }

  // False if the action threw an Error.
  template <class Action>
  bool Try(std::string_view origin, const Action& action) {
    try {
      action();
      return true;
    } catch (const Error& error) {
      Fault(origin, error.what());
      return false;
    }
  }
};

bool IsConfigFile(std::string_view argument);

// A file on top of its base_config chain, less what the chain leaves unset.
Layer ReadFileLayer(const Path& path, Remarks& remarks);

// The keys of the model that `name` gives: those of models/<name>.yml near `config_file`, or else of a preset.
Layer ReadModelLayer(const Setting& name, const Path& config_file, Remarks& remarks);

Layer ReadArgumentLayer(std::span<const std::string> args, Remarks& remarks);
Layer ReadEnvironmentLayer(Remarks& remarks);

}  // namespace weft
