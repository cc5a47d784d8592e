#include "weft/config/keys.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>

#include "weft/base/error.h"
#include "weft/config/words.h"

namespace weft {
namespace {

using enum Yaml::Kind;

Rule Any() { return {}; }
Rule AtLeast(double low) { return {.low = low}; }
Rule Above(double low) { return {.low = low, .low_excluded = true}; }
Rule Between(double low, double high) { return {.low = low, .high = high}; }
Rule Size() { return Between(1, INT32_MAX); }  // So that the product of two cannot overflow.
Rule OneOf(std::string_view choices) { return {.choices = choices}; }
Rule LocalPath() { return {.path = true}; }
Rule PathOrUrl() { return {.path = true, .url = true}; }
Rule PathOrHub() { return {.path = true, .url = true, .hub = true}; }
Rule Prose() { return {.prose = true}; }
Rule Pairs() { return {.pairs = true}; }
Rule Secret() { return {.prose = true, .secret = true}; }

bool InRange(const Rule& rule, double number) {
  return number == rule.special || ((rule.low_excluded ? number > rule.low : number >= rule.low) &&
                                    (rule.high_excluded ? number < rule.high : number <= rule.high));
}

std::string DescribeNumber(std::string text, const Rule& rule) {
  if (rule.low > -Rule::kNoLimit) text += fmt::format(", {} {}", rule.low_excluded ? "above" : "at least", rule.low);
  if (rule.high_excluded) {
    text += fmt::format(" and below {}", rule.high);
  } else if (rule.high < Rule::kNoLimit) {
    text += rule.high == INT32_MAX ? " and below 2^31" : fmt::format(" and at most {}", rule.high);
  }
  if (rule.special) text += fmt::format(", or {}", *rule.special);
  return rule.nullable ? text + ", or null" : text;
}

std::string DescribeText(const Rule& rule) {
  if (rule.hub) return "a path, an s3:// or gs:// URL, or hf://owner/name";
  if (rule.url) return "a path, or an s3:// or gs:// URL";
  if (rule.choices.empty()) return rule.path ? "a local path" : "text";
  std::vector<std::string_view> choices = Words(rule.choices);
  std::ranges::replace(choices, std::string_view(), std::string_view("\"\""));
  return fmt::format("one of {}", fmt::join(choices, ", "));
}

std::string DescribeList(const Rule& rule) {
  if (rule.pairs) return "a map, or a list of key=value";
  if (rule.most_items == 1) return DescribeText(rule) + ", or a list of one";
  const std::string count =
      rule.most_items == SIZE_MAX ? "" : fmt::format(" of {} to {}", rule.least_items, rule.most_items);
  return fmt::format("a list{}, each {}", count, DescribeText(rule));
}

// Each Read is false if the rule does not allow the value.

bool Read(const Rule& /*rule*/, const Yaml& value, bool& field) {
  field = value.AsBool().value_or(false);
  return value.AsBool().has_value();
}

bool Read(const Rule& rule, const Yaml& value, int64_t& field) {
  field = value.AsInt().value_or(0);
  return value.AsInt() && InRange(rule, static_cast<double>(field));
}

bool Read(const Rule& rule, const Yaml& value, double& field) {
  field = value.AsDouble().value_or(0);
  return value.AsDouble() && InRange(rule, field);
}

bool Read(const Rule& rule, const Yaml& value, std::string& field) {
  field = value.text;
  if (rule.prose) return value.kind == kScalar;
  if (value.IsNone()) field = value.kind == kScalar && Contains(rule.choices, "none") ? "none" : "";
  // A shell leaves ~ alone in quotes and in a file.
  const char* home = std::getenv("HOME");
  if (rule.path && home != nullptr && (field == "~" || field.starts_with("~/"))) field.replace(0, 1, home);
  const bool known_scheme = (rule.url && IsUrl(field)) || (rule.hub && field.starts_with("hf://"));
  if (rule.path && field.find("://") != field.npos && !known_scheme) return false;
  if (value.kind == kList || value.kind == kMap || field.find('\0') != field.npos) return false;
  return rule.choices.empty() || Contains(rule.choices, field);
}

std::string OnOneLine(const Yaml& value) {
  if (value.kind != kList) return value.kind == kScalar ? QuoteYaml(value.text) : "null";
  Strings items;
  for (const Yaml& item : value.items) items.push_back(OnOneLine(item));
  return fmt::format("[{}]", fmt::join(items, ", "));
}

bool ReadPairs(const Yaml& value, Strings& field) {
  for (auto item = value.items.begin(); item != value.items.end(); ++item) {
    field.push_back(item->text);
    if (value.kind == kMap) field.back() += "=" + ((++item)->kind == kScalar ? item->text : OnOneLine(*item));
    if (item->kind == kMap || field.back().find('=') == std::string::npos) return false;
  }
  return value.kind != kScalar || value.IsNone();
}

bool Read(const Rule& rule, const Yaml& value, Strings& field) {
  field.clear();
  if (rule.pairs) return ReadPairs(value, field);
  if (value.items.size() == 1 && value.items[0].kind == kList) return Read(rule, value.items[0], field);  // [[a, b]]
  const bool alone =
      value.kind == kMap || ((rule.prose ? value.kind == kScalar : !value.IsNone()) && !value.text.empty());
  for (const Yaml& item : alone ? std::span(&value, 1) : std::span(value.items)) {
    if (!Read(rule, item, field.emplace_back()) || field.back().empty()) return false;
  }
  return field.size() >= rule.least_items && field.size() <= rule.most_items;
}

bool Read(const Rule& rule, const Yaml& value, AxisRules& field) {
  field.clear();
  for (const Yaml& pair : value.items) {
    AxisRule& entry = field.emplace_back();
    if (pair.kind != kList || pair.items.size() != 2) return false;
    if (!Read(rule, pair.items[0], entry.logical) || !Read(rule, pair.items[1], entry.physical)) return false;
  }
  return value.kind == kList;
}

std::string Write(bool value) { return value ? "true" : "false"; }
std::string Write(int64_t value) { return fmt::to_string(value); }
std::string Write(const std::string& value) { return QuoteYaml(value); }

// The shortest digits that read back exactly, with the point that YAML 1.1 needs to see a number in 3.0e-05.
std::string Write(double value) {
  std::string text = fmt::to_string(value);
  if (text.find('.') == text.npos) text.insert(std::min(text.find('e'), text.size()), ".0");
  return text;
}

std::string Write(const Strings& values) {
  Strings quoted;
  for (const std::string& value : values) quoted.push_back(QuoteYaml(value));
  return fmt::format("[{}]", fmt::join(quoted, ", "));
}

std::string Write(const AxisRules& rules) {
  Strings pairs;
  for (const auto& [logical, physical] : rules)
    pairs.push_back(fmt::format("[{}, {}]", Write(logical), Write(physical)));
  return fmt::format("[{}]", fmt::join(pairs, ", "));
}

std::vector<Key>& KeyTable() {
  static std::vector<Key> keys = [] {
    std::vector<Key> table;
    std::string_view group;
#define WEFT_GROUP(title) group = title;
#define WEFT_KEY(type, name, value, rule, help) table.push_back({#name, group, &Config::name, rule, help});
#include "weft/config/keys.def"
    return table;
  }();
  return keys;
}

}  // namespace

Rule Rule::Below(double bound) const {
  Rule rule = *this;
  rule.high = bound;
  rule.high_excluded = true;
  return rule;
}

Rule Rule::Or(int value) const {
  Rule rule = *this;
  rule.special = value;
  return rule;
}

Rule Rule::OrNull() const {
  Rule rule = *this;
  rule.nullable = true;
  return rule;
}

Rule Rule::Items(size_t least, size_t most) const {
  Rule rule = *this;
  rule.least_items = least;
  rule.most_items = most;
  return rule;
}

std::string Key::Accepts() const {
  if (std::holds_alternative<bool Config::*>(field)) return "true or false";
  if (std::holds_alternative<int64_t Config::*>(field)) return DescribeNumber("a whole number", rule);
  if (std::holds_alternative<double Config::*>(field)) return DescribeNumber("a number", rule);
  if (std::holds_alternative<AxisRules Config::*>(field)) return "a list of pairs such as [embed, [fsdp, context]]";
  return std::holds_alternative<Strings Config::*>(field) ? DescribeList(rule) : DescribeText(rule);
}

std::string Key::Get(const Config& config) const {
  if (rule.secret) return Write(std::string());
  return std::visit([&](auto member) { return Write(config.*member); }, field);
}

std::string Key::Default() const {
  static const Config defaults;  // Every trace of a model asks for hundreds.
  return Get(defaults);
}

void Key::Set(Config& config, const Yaml& value) const {
  if (rule.nullable && value.IsNone()) return Restore(config, Default());
  const auto set = [&](auto member) {
    auto result = config.*member;
    if (!Read(rule, value, result)) {
      const std::string_view hint = rule.prose ? "; put it in quotes" : "";
      Fail("{} cannot be {}: Weft takes {}{}", name, value.Show(), Accepts(), hint);
    }
    config.*member = std::move(result);
  };
  std::visit(set, field);
}

void Key::Restore(Config& config, std::string_view yaml) const {
  if (yaml != Default()) return Set(config, ParseValue(yaml));
  std::visit([&](auto member) { config.*member = Config().*member; }, field);
}

std::span<const Key> Keys() { return KeyTable(); }

void AddChoice(std::string_view key, std::string_view choice) {
  static std::map<std::string_view, std::string> texts;  // The rules only view theirs.
  Key& found = *std::ranges::find(KeyTable(), key, &Key::name);
  found.rule.choices = texts[found.name] = fmt::format("{}|{}", found.rule.choices, choice);
}

std::vector<std::string_view> KeysOfGroup(std::string_view group) {
  std::vector<std::string_view> names;
  for (const Key& key : Keys()) {
    if (key.group.substr(0, key.group.find(':')) == group || key.group == group) names.push_back(key.name);
  }
  return names;
}

const Key* FindKey(std::string_view name) {
  const auto found = std::ranges::find(Keys(), name, &Key::name);
  return found == Keys().end() ? nullptr : &*found;
}

}  // namespace weft
