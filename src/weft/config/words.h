#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

// The words of a list written as "a|b|c".
std::vector<std::string_view> Words(std::string_view list);
bool Contains(std::string_view list, std::string_view word);

// The items of a key that lists whole numbers.
std::vector<int64_t> Numbers(std::string_view key, std::span<const std::string> items, int64_t least, int64_t most);

std::string Lower(std::string_view text);

// "; did you mean steps?" for the known word that `word` is likely a slip for, or nothing.
std::string DidYouMean(std::string_view word, std::span<const std::string_view> known);

// The words with a space between them, in indented lines of at most `width` columns where the words allow.
std::string Wrap(std::span<const std::string> words, size_t indent, size_t width);

}  // namespace weft
