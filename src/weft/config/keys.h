#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "weft/config/config.h"
#include "weft/config/yaml.h"

namespace weft {

// What a key accepts, beyond its type.
struct Rule {
  static constexpr double kNoLimit = std::numeric_limits<double>::infinity();

  double low = -kNoLimit, high = kNoLimit;
  bool low_excluded = false, high_excluded = false;
  std::optional<int> special;  // A value outside the range that has its own meaning.
  bool nullable = false;       // Null is the default.
  std::string_view choices;    // As "a|b".
  size_t least_items = 0, most_items = SIZE_MAX;
  bool path = false;
  bool url = false;     // The path may be in a store, as s3://bucket/name is.
  bool hub = false;     // The path may be hf://owner/name.
  bool prose = false;   // Taken from the command line exactly as typed.
  bool pairs = false;   // A list of key=value, which may be given as a map.
  bool secret = false;  // Never shown or stored: Get gives the empty text.

  Rule Below(double bound) const;
  Rule Or(int value) const;
  Rule OrNull() const;
  Rule Items(size_t least, size_t most) const;
};

// A key that Weft implements: a line of keys.def.
struct Key {
  std::string_view name;
  std::string_view group;
  std::variant<bool Config::*, int64_t Config::*, double Config::*, std::string Config::*, Strings Config::*,
               AxisRules Config::*>
      field;
  Rule rule;
  std::string_view help;

  // As in "a whole number, at least 1".
  std::string Accepts() const;

  // The field as YAML.
  std::string Get(const Config& config) const;
  std::string Default() const;

  // Throws an Error if the key does not accept the value.
  void Set(Config& config, const Yaml& value) const;

  // Like Set, for what Get returned, which may be a default that a user could not give.
  void Restore(Config& config, std::string_view yaml) const;
};

std::span<const Key> Keys();
const Key* FindKey(std::string_view name);
void AddChoice(std::string_view key, std::string_view choice);      // Before any config is read.
std::vector<std::string_view> KeysOfGroup(std::string_view group);  // "Model" includes "Model: Experts".

}  // namespace weft
