#pragma once

#include <string>
#include <string_view>

#include "weft/base/text.h"

namespace weft {

// All of these take valid UTF-8. The tests are of its first character.
bool IsNumeral(std::string_view text);
bool IsLetterMarkOrNumeral(std::string_view text);
std::string ToNfc(std::string_view text);

// In NFKD and lower case, without marks, and with one space for each run of ASCII's. Unless it is only that space, it
// has no white space at either end.
std::string Plain(std::string_view text);

// The character that starts at `at`.
inline std::string_view CharacterAt(std::string_view text, size_t at) {
  size_t end = at + 1;
  while (end < text.size() && IsUtf8Continuation(text[end])) ++end;
  return text.substr(at, end - at);
}

// Of the character that holds the byte at `at`.
inline size_t CharacterStart(std::string_view text, size_t at) {
  while (at > 0 && IsUtf8Continuation(text[at])) --at;
  return at;
}

}  // namespace weft
