#pragma once

#include "weft/jinja/value.h"

namespace weft::jinja {

// Python's json.loads. `name` stands for the text in messages.
Value FromJson(std::string_view text, std::string_view name);

// The arguments of Python's json.dumps.
struct JsonStyle {
  bool ensure_ascii = false;
  std::optional<std::string> indent;
  std::string comma = ", ";
  std::string colon = ": ";
  bool sort_keys = false;
};

std::string ToJson(const Value& value, const JsonStyle& style = {});

}  // namespace weft::jinja
