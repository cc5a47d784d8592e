#include "weft/jinja/strings.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "weft/base/error.h"
#include "weft/base/text.h"
#include "weft/jinja/budget.h"

namespace weft::jinja {
namespace {

struct Character {
  char32_t code;
  size_t bytes;
};

Character First(std::string_view text) {
  int32_t code = 0;
  const auto bytes = utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
  Require(bytes > 0, "a text is not valid UTF-8");
  return {static_cast<char32_t>(code), static_cast<size_t>(bytes)};
}

bool IsAmong(std::string_view character, std::optional<std::string_view> characters) {
  Spend(Budget::kStep / 4 + (characters ? std::ssize(*characters) : 0));
  return characters ? characters->find(character) != std::string_view::npos : IsSpace(First(character).code);
}

std::string Reversed(std::string_view text) {
  std::u32string characters = Decode(text);
  std::ranges::reverse(characters);
  return Encode(characters);
}

bool IsCased(char32_t character) {
  const utf8proc_category_t category = utf8proc_category(character);
  return utf8proc_islower(character) != 0 || utf8proc_isupper(character) != 0 ||
         (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT);
}

// Whether the first character of the range, besides accents and the marks within words, has a case.
bool StartsCased(const auto& begin, const auto& end) {
  const auto first = std::find_if_not(begin, end, [](char32_t character) {
    const utf8proc_category_t category = utf8proc_category(character);
    return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME || category == UTF8PROC_CATEGORY_CF ||
           category == UTF8PROC_CATEGORY_LM || category == UTF8PROC_CATEGORY_SK ||
           std::u32string_view(U"'.:\u00b7\u0387\u2018\u2019").find(character) != std::u32string_view::npos;
  });
  return first != end && IsCased(*first);
}

enum class Case : uint8_t { kLower, kUpper, kTitle };

void AppendInCase(std::u32string_view text, size_t at, Case wanted, std::u32string& out) {
  constexpr char32_t kDottedI = U'\u0130', kCapitalSharpS = U'\u1e9e', kSigma = U'\u03a3', kFinalSigma = U'\u03c2';
  const char32_t character = text[at];
  if (wanted == Case::kLower) {
    if (character == kDottedI) {
      out += U"i\u0307";
    } else if (character == kSigma && StartsCased(text.rend() - at, text.rend()) &&
               !StartsCased(text.begin() + at + 1, text.end())) {
      out += kFinalSigma;
    } else {
      out.push_back(utf8proc_tolower(character));
    }
    return;
  }
  // A letter with no capital of its own, such as the sharp s, takes those of the letters that it folds to.
  std::array<int32_t, 4> folded{};
  const auto count = utf8proc_decompose_char(character, folded.data(), folded.size(), UTF8PROC_CASEFOLD, nullptr);
  if (count == 1 || character == kDottedI || character == kCapitalSharpS) {
    out.push_back(wanted == Case::kUpper ? utf8proc_toupper(character) : utf8proc_totitle(character));
    return;
  }
  Require(wanted == Case::kUpper, "capitalizing U+{:04X} is not supported", static_cast<uint32_t>(character));
  for (int i = 0; i < count; ++i) out.push_back(utf8proc_toupper(folded[i]));
}

std::string ChangeCase(std::string_view text, Case (*wanted)(std::u32string_view before)) {
  const std::u32string characters = Decode(text);
  std::u32string out;
  for (size_t at = 0; at < characters.size(); ++at) {
    AppendInCase(characters, at, wanted(std::u32string_view(characters).substr(0, at)), out);
  }
  return Encode(out);
}

}  // namespace

std::u32string Decode(std::string_view text) {
  Spend(8 * std::ssize(text));
  std::u32string characters;
  while (!text.empty()) {
    const auto [code, bytes] = First(text);
    characters += code;
    text.remove_prefix(bytes);
  }
  return characters;
}

std::string Encode(std::u32string_view characters) {
  std::string text;
  for (const char32_t character : characters) {
    Require(utf8proc_codepoint_valid(character), "U+{:04X} is not a character", static_cast<uint32_t>(character));
    std::array<uint8_t, 4> bytes{};
    text.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(character, bytes.data()));
  }
  return text;
}

bool IsSpace(char32_t character) {
  if (character <= 0x85)
    return (character >= 9 && character <= 13) || (character >= 28 && character <= 32) || character == 0x85;
  const utf8proc_category_t category = utf8proc_category(character);
  return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
}

bool IsPrintable(char32_t character) {
  const utf8proc_category_t category = utf8proc_category(character);
  return character == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

size_t Search(std::string_view text, std::string_view part) {
  if (part.empty()) return 0;
  const void* found = memmem(text.data(), text.size(), part.data(), part.size());
  return found == nullptr ? std::string_view::npos : static_cast<const char*>(found) - text.data();
}

std::string_view StripLeft(std::string_view text, std::optional<std::string_view> characters) {
  while (!text.empty() && IsAmong(text.substr(0, First(text).bytes), characters)) text.remove_prefix(First(text).bytes);
  return text;
}

std::string_view StripRight(std::string_view text, std::optional<std::string_view> characters) {
  while (!text.empty()) {
    size_t last = text.size() - 1;
    while (last > 0 && IsUtf8Continuation(text[last])) --last;
    if (!IsAmong(text.substr(last), characters)) break;
    text = text.substr(0, last);
  }
  return text;
}

std::string_view Strip(std::string_view text, std::optional<std::string_view> characters) {
  return StripLeft(StripRight(text, characters), characters);
}

std::vector<std::string> Split(std::string_view text, std::optional<std::string_view> separator, int64_t most) {
  Require(separator != "", "the separator is empty");
  std::vector<std::string> parts;
  while (true) {
    Spend(2 * Budget::kStep);
    size_t end = 0;
    if (separator) {
      end = Search(text, *separator);
    } else {
      text = StripLeft(text);
      if (text.empty()) return parts;
      while (end < text.size() && !IsAmong(text.substr(end), {})) end += First(text.substr(end)).bytes;
    }
    if (std::ssize(parts) == most) end = std::string_view::npos;
    parts.emplace_back(text.substr(0, end));
    if (end == std::string_view::npos) return parts;
    text.remove_prefix(end + separator.value_or("").size());
  }
}

std::vector<std::string> SplitFromRight(std::string_view text, std::optional<std::string_view> separator,
                                        int64_t most) {
  const std::string reversed = Reversed(separator.value_or(""));
  if (separator) separator = reversed;
  std::vector<std::string> parts = Split(Reversed(text), separator, most);
  std::ranges::reverse(parts);
  for (std::string& part : parts) part = Reversed(part);
  return parts;
}

std::vector<std::string> SplitLines(std::string_view text) {
  const std::u32string characters = Decode(text);
  std::vector<std::string> lines;
  for (std::u32string_view rest = characters; !rest.empty();) {
    Spend(2 * Budget::kStep);
    const size_t end = std::min(rest.find_first_of(U"\n\v\f\r\x1c\x1d\x1e\x85\u2028\u2029"), rest.size());
    lines.push_back(Encode(rest.substr(0, end)));
    rest.remove_prefix(std::min(rest.size(), end + (rest.substr(end).starts_with(U"\r\n") ? 2 : 1)));
  }
  return lines;
}

std::string Join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (&part != parts.data()) text += separator;
    text += part;
    RequireShortText(std::ssize(text));
  }
  return text;
}

std::string Replace(std::string_view text, std::string_view from, std::string_view to, int64_t most) {
  Require(!from.empty(), "replacing an empty string is not supported");
  return Join(Split(text, from, most), to);
}

std::string Fill(std::string_view text, const std::map<std::string, std::string_view>& values,
                 std::string_view source) {
  std::string filled;
  while (!text.empty()) {
    const bool doubled = text.starts_with("{{") || text.starts_with("}}");
    if (doubled || text[0] != '{') {
      filled += text[0];
      text.remove_prefix(doubled ? 2 : 1);
      continue;
    }
    const std::string name(text.substr(1, text.find('}') - 1));
    Require<UsageError>(values.contains(name) && text.size() > name.size() + 1,
                        "{}: {{{:.40}}} stands for nothing. Write a brace twice to keep it", source, name);
    filled += values.at(name);
    text.remove_prefix(name.size() + 2);
  }
  return filled;
}

std::string Repeat(std::string_view text, int64_t times) {
  if (text.empty() || times <= 0) return "";
  RequireShortText(std::min(times, kMostTextBytes + 1) * std::ssize(text));
  Spend(4 * times);
  std::string out;
  while (times-- > 0) out += text;
  return out;
}

std::string Lower(std::string_view text) {
  return ChangeCase(text, [](std::u32string_view) { return Case::kLower; });
}

std::string Upper(std::string_view text) {
  return ChangeCase(text, [](std::u32string_view) { return Case::kUpper; });
}

std::string Capitalize(std::string_view text) {
  return ChangeCase(text, [](std::u32string_view before) { return before.empty() ? Case::kTitle : Case::kLower; });
}

std::string Title(std::string_view text) {
  return ChangeCase(text, [](std::u32string_view before) {
    return before.empty() || !IsCased(before.back()) ? Case::kTitle : Case::kLower;
  });
}

}  // namespace weft::jinja
