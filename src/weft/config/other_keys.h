#pragma once

#include <span>
#include <string>
#include <string_view>

#include "weft/config/yaml.h"

namespace weft {

// A key of MaxText that is no field of Config: a line of other_keys.def, or a derived value.
struct OtherKey {
  std::string_view name;
  std::string_view default_value;
  std::string_view harmless;  // As "a|b": the only values accepted besides the default.
  bool refused = false;
  std::string_view why;
  bool derived = false;

  // Whether any value of a base.yml counts as the default.
  bool DefaultIsOpen() const { return default_value == "*"; }

  // Throws an Error if running without this value could give other results than the user expects.
  void Check(const Yaml& value) const;
};

std::span<const OtherKey> OtherKeys();
const OtherKey* FindOtherKey(std::string_view name);

// DidYouMean among all keys, implemented or not.
std::string SuggestKey(std::string_view unknown);

}  // namespace weft
