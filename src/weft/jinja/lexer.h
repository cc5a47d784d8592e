#pragma once

#include "weft/jinja/value.h"

namespace weft::jinja {

struct Token {
  enum class Kind : uint8_t { kText, kOpenPrint, kOpenTag, kClose, kName, kLiteral, kOperator, kEnd };

  Kind kind;
  int line;
  std::string text;  // As it is written.
  Value value;       // Of a literal.
};

// With Jinja's trim_blocks and lstrip_blocks. The last token is kEnd.
std::vector<Token> Lex(std::string_view source);

}  // namespace weft::jinja
