#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Python's operations on str, over valid UTF-8.
namespace weft::jinja {

std::u32string Decode(std::string_view text);
std::string Encode(std::u32string_view characters);

bool IsSpace(char32_t character);
bool IsPrintable(char32_t character);

// In time linear in the two lengths, unlike std::string_view::find.
size_t Search(std::string_view text, std::string_view part);

// Without `characters`, these take off white space.
std::string_view StripLeft(std::string_view text, std::optional<std::string_view> characters = {});
std::string_view StripRight(std::string_view text, std::optional<std::string_view> characters = {});
std::string_view Strip(std::string_view text, std::optional<std::string_view> characters = {});

// A negative `most` is no limit, here and below. Without a separator, runs of white space part the words.
std::vector<std::string> Split(std::string_view text, std::optional<std::string_view> separator, int64_t most = -1);
std::vector<std::string> SplitFromRight(std::string_view text, std::optional<std::string_view> separator, int64_t most);
std::vector<std::string> SplitLines(std::string_view text);
std::string Join(const std::vector<std::string>& parts, std::string_view separator);
std::string Replace(std::string_view text, std::string_view from, std::string_view to, int64_t most = -1);
std::string Repeat(std::string_view text, int64_t times);

// str.format with names alone. One that `values` lacks is a UsageError, which starts with `source`.
std::string Fill(std::string_view text, const std::map<std::string, std::string_view>& values, std::string_view source);

std::string Lower(std::string_view text);
std::string Upper(std::string_view text);
std::string Capitalize(std::string_view text);
std::string Title(std::string_view text);

}  // namespace weft::jinja
