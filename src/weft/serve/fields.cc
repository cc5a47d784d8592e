#include "weft/serve/fields.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "weft/base/shallow_json.h"
#include "weft/config/words.h"
#include "weft/serve/api_error.h"

namespace weft {
namespace {

constexpr int kMostKeys = 1024;
constexpr size_t kMostQuotedBytes = 200;  // Of a client's own text, in a message.

}  // namespace

Json ParseJson(std::string_view text) {
  RequireShallow(text, kMostJsonNesting, "JSON", kMostKeys);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view why = error.what();
    Fail("it is not JSON: {}", why.substr(why.find("] ") + 2, kMostQuotedBytes));
  }
}

std::string JsonText(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

bool Field::AsBool() const {
  RequireOf(name, value.is_boolean(), "must be true or false");
  return value.get<bool>();
}

int64_t Field::AsInteger(int64_t low, int64_t high) const {
  const bool whole = value.is_number_unsigned() ? value.get<uint64_t>() <= INT64_MAX : value.is_number_integer();
  RequireOf(name, whole && value.get<int64_t>() >= low && value.get<int64_t>() <= high,
            "must be a whole number from {} to {}", low, high);
  return value.get<int64_t>();
}

double Field::AsNumber(double low, double high) const {
  RequireOf(name, value.is_number() && value.get<double>() >= low && value.get<double>() <= high,
            "must be a number from {} to {}", low, high);
  return value.get<double>();
}

const std::string& Field::AsText() const {
  RequireOf(name, value.is_string(), "must be a string");
  return value.get_ref<const std::string&>();
}

std::vector<Field> Field::Items(size_t most) const {
  RequireOf(name, value.is_array(), "must be an array");
  RequireOf(name, value.size() <= most, "has {} items, and may have {}", value.size(), most);
  std::vector<Field> items;
  for (const Json& item : value) items.push_back({item, fmt::format("{}[{}]", name, items.size())});
  return items;
}

Fields::Fields(const Field& object) : object_(object) {
  RequireOf(object.name, object.value.is_object(), "must be an object");
}

std::optional<Field> Fields::Take(std::string_view key) {
  known_.push_back(key);
  const auto found = object_.value.find(key);
  if (found == object_.value.end() || found->is_null()) return std::nullopt;
  return Field{*found, NameOf(key)};
}

Field Fields::Need(std::string_view key) {
  const std::optional<Field> field = Take(key);
  RequireOf(NameOf(key), field.has_value(), "is missing");
  return *field;
}

bool Fields::Flag(std::string_view key, bool otherwise) {
  const std::optional<Field> field = Take(key);
  return field ? field->AsBool() : otherwise;
}

void Fields::TakeNeutral(std::string_view key, std::string_view neutral) {
  const std::optional<Field> field = Take(key);
  if (!field) return;
  const Json values = Json::parse(neutral);
  RequireOf(field->name, std::find(values.begin(), values.end(), field->value) != values.end(),
            "asks for something that Weft does not do. Leave it out{}",
            values.empty() ? "" : ", or give " + JsonText(values[0]));
}

void Fields::Finish() const {
  for (const auto& field : object_.value.items()) {
    if (std::ranges::count(known_, field.key()) > 0) continue;
    const std::string key = field.key().substr(0, kMostQuotedBytes);
    throw ApiError(400,
                   fmt::format("{} is not a parameter that Weft knows here{}", NameOf(key), DidYouMean(key, known_)),
                   NameOf(key), "unknown_parameter");
  }
}

std::string Fields::NameOf(std::string_view key) const {
  return fmt::format("{}{}{}", object_.name, object_.name.empty() ? "" : ".", key);
}

}  // namespace weft
