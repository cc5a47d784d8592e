#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

// Keys keep their order, since a chat template prints them in it.
using Json = nlohmann::ordered_json;

// Parses JSON that anybody may have written. Throws an Error if it is malformed, too deep or too wide.
Json ParseJson(std::string_view text);

// Bytes that form no character become U+FFFD.
std::string JsonText(const Json& value);

// A value of a request, which must outlive this. Each reader throws a 400 that names it if it is not what is asked for.
struct Field {
  const Json& value;
  std::string name;  // As in messages[0].content.

  bool AsBool() const;
  int64_t AsInteger(int64_t low, int64_t high) const;
  double AsNumber(double low, double high) const;
  const std::string& AsText() const;
  std::vector<Field> Items(size_t most) const;
};

// An object of a request. Its fields are taken one by one, so that Finish can refuse those that nobody took.
class Fields {
 public:
  explicit Fields(const Field& object);

  // Null is the same as absent.
  std::optional<Field> Take(std::string_view key);
  Field Need(std::string_view key);
  bool Flag(std::string_view key, bool otherwise = false);

  // For what Weft does not do. `neutral` is a JSON array of the values that ask for nothing.
  void TakeNeutral(std::string_view key, std::string_view neutral = "[]");

  void Finish() const;

 private:
  std::string NameOf(std::string_view key) const;

  Field object_;
  std::vector<std::string_view> known_;
};

}  // namespace weft
