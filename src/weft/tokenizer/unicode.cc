#include "weft/tokenizer/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <utility>

#include "weft/base/error.h"

namespace weft {
namespace {

// Hugging Face normalizes by Unicode 9, so it leaves alone these later characters, which utf8proc would reorder or
// compose. They were found by comparing the two on every code point.
constexpr std::pair<int32_t, int32_t> kAfterUnicode9[] = {
    {0x7fd, 0x7fd},     {0x897, 0x89f},     {0x8ca, 0x8d3},     {0x9fe, 0x9fe},     {0xc3c, 0xc3c},
    {0xd3b, 0xd3c},     {0xeba, 0xeba},     {0x1715, 0x1715},   {0x1abf, 0x1add},   {0x1ae0, 0x1aeb},
    {0x1df6, 0x1dfa},   {0xa82c, 0xa82c},   {0x105c9, 0x105c9}, {0x105d2, 0x105d2}, {0x105da, 0x105da},
    {0x105e4, 0x105e4}, {0x10d24, 0x10d27}, {0x10d69, 0x10d6d}, {0x10eab, 0x10eac}, {0x10efa, 0x10efb},
    {0x10efd, 0x10eff}, {0x10f46, 0x10f50}, {0x10f82, 0x10f85}, {0x11070, 0x11070}, {0x1133b, 0x1133b},
    {0x11382, 0x11385}, {0x1138b, 0x1138b}, {0x1138e, 0x1138e}, {0x11390, 0x11391}, {0x113c2, 0x113c2},
    {0x113c5, 0x113c5}, {0x113c7, 0x113c8}, {0x113ce, 0x113d0}, {0x1145e, 0x1145e}, {0x11839, 0x1183a},
    {0x11935, 0x11935}, {0x11938, 0x11938}, {0x1193d, 0x1193e}, {0x11943, 0x11943}, {0x119e0, 0x119e0},
    {0x11a34, 0x11a34}, {0x11a47, 0x11a47}, {0x11a99, 0x11a99}, {0x11d42, 0x11d42}, {0x11d44, 0x11d45},
    {0x11d97, 0x11d97}, {0x11f41, 0x11f42}, {0x1611e, 0x1611e}, {0x16121, 0x16129}, {0x1612f, 0x1612f},
    {0x16d63, 0x16d63}, {0x16d67, 0x16d6a}, {0x16ff0, 0x16ff1}, {0x1e08f, 0x1e08f}, {0x1e130, 0x1e136},
    {0x1e2ae, 0x1e2ae}, {0x1e2ec, 0x1e2ef}, {0x1e4ec, 0x1e4ef}, {0x1e5ee, 0x1e5ef}, {0x1e6e3, 0x1e6e3},
    {0x1e6e6, 0x1e6e6}, {0x1e6ee, 0x1e6ef}, {0x1e6f5, 0x1e6f5}};

bool IsAscii(char byte) { return (byte & 0x80) == 0; }

const utf8proc_uint8_t* BytesOf(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

bool InCategories(std::string_view text, utf8proc_category_t first, utf8proc_category_t last) {
  utf8proc_int32_t character = 0;
  utf8proc_iterate(BytesOf(text), std::ssize(text), &character);
  const utf8proc_category_t category = utf8proc_category(character);
  return category >= first && category <= last;
}

void AppendMapped(std::string_view text, int options, std::string& out) {
  utf8proc_uint8_t* bytes = nullptr;
  const auto size = utf8proc_map(BytesOf(text), std::ssize(text), &bytes, static_cast<utf8proc_option_t>(options));
  const std::unique_ptr<void, void (*)(void*)> owner(bytes, std::free);
  if (size < 0) Fail("cannot normalize the text: {}", utf8proc_errmsg(size));
  out.append(reinterpret_cast<const char*>(bytes), size);
}

bool IsWhiteSpace(utf8proc_int32_t character) {
  const utf8proc_category_t category = utf8proc_category(character);
  return (character >= '\t' && character <= '\r') || character == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

void AppendByUnicode9(std::string_view text, int options, std::string& out) {
  size_t done = 0;
  for (size_t at = 0, length = 0; at < text.size(); at += length) {
    utf8proc_int32_t character = 0;
    length = utf8proc_iterate(BytesOf(text) + at, std::ssize(text) - at, &character);
    const auto* range = std::ranges::lower_bound(kAfterUnicode9, character, {}, [](auto r) { return r.second; });
    if (range == std::end(kAfterUnicode9) || character < range->first) continue;
    AppendMapped(text.substr(done, at - done), options, out);
    out += text.substr(at, length);
    done = at + length;
  }
  AppendMapped(text.substr(done), options, out);
}

}  // namespace

bool IsNumeral(std::string_view text) {
  if (IsAscii(text[0])) return text[0] >= '0' && text[0] <= '9';
  return InCategories(text, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool IsLetterMarkOrNumeral(std::string_view text) {
  return InCategories(text, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NO);
}

std::string ToNfc(std::string_view text) {
  std::string normal;
  // ASCII never joins what precedes it, so only the other runs need the slow path, each with the letter before it.
  for (auto at = text.begin(); at != text.end();) {
    const auto run = std::find_if_not(at, text.end(), IsAscii);
    const auto begin = run == at ? run : run - 1;
    normal.append(at, begin);
    at = std::find_if(run, text.end(), IsAscii);
    AppendByUnicode9({begin, at}, UTF8PROC_STABLE | UTF8PROC_COMPOSE, normal);
  }
  return normal;
}

std::string Plain(std::string_view text) {
  std::string bare;
  AppendByUnicode9(text, UTF8PROC_COMPAT | UTF8PROC_DECOMPOSE | UTF8PROC_STRIPMARK, bare);
  std::string plain;
  size_t end = 0;  // Of the last character that is no white space.
  for (size_t at = 0; at < bare.size();) {
    utf8proc_int32_t character = 0;
    at += utf8proc_iterate(BytesOf(bare) + at, std::ssize(bare) - at, &character);
    if (character == '\t' || character == '\r' || character == '\n') character = ' ';
    if (IsWhiteSpace(character) && (plain.empty() || (character == ' ' && plain.back() == ' '))) continue;
    utf8proc_uint8_t bytes[4];
    plain.append(reinterpret_cast<const char*>(bytes), utf8proc_encode_char(utf8proc_tolower(character), bytes));
    if (!IsWhiteSpace(character)) end = plain.size();
  }
  return !bare.empty() && bare.find_first_not_of(" \t\r\n") == std::string::npos ? " " : plain.substr(0, end);
}

}  // namespace weft
