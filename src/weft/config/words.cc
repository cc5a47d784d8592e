#include "weft/config/words.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <numeric>

#include "weft/base/error.h"

namespace weft {
namespace {

// The letters to insert, delete, change or swap with a neighbour, to turn one word into the other.
size_t Distance(std::string_view a, std::string_view b) {
  std::vector<size_t> before(b.size() + 1), last(b.size() + 1), row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    before.swap(last);
    last.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({last[j] + 1, row[j - 1] + 1, last[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) row[j] = std::min(row[j], before[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

std::vector<std::string_view> Words(std::string_view list) {
  std::vector<std::string_view> words;
  for (size_t start = 0; start <= list.size(); start += words.back().size() + 1) {
    words.push_back(list.substr(start, list.find('|', start) - start));
  }
  return words;
}

bool Contains(std::string_view list, std::string_view word) { return std::ranges::count(Words(list), word) > 0; }

std::vector<int64_t> Numbers(std::string_view key, std::span<const std::string> items, int64_t least, int64_t most) {
  std::vector<int64_t> numbers;
  for (const std::string& item : items) {
    int64_t& number = numbers.emplace_back();
    const auto [end, fault] = std::from_chars(item.data(), item.data() + item.size(), number);
    Require<UsageError>(fault == std::errc() && end == item.data() + item.size() && number >= least && number <= most,
                        "{} has {}, and takes whole numbers from {} to {}", key, item, least, most);
  }
  return numbers;
}

std::string Lower(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

std::string DidYouMean(std::string_view word, std::span<const std::string_view> known) {
  const std::string typed = Lower(word);
  std::string_view best;
  size_t least = std::clamp<size_t>(typed.size() / 3, 1, 4) + 1;
  for (const std::string_view candidate : known) {
    if (typed.size() > candidate.size() + least) continue;
    if (const size_t distance = Distance(typed, candidate); distance < least) {
      least = distance;
      best = candidate;
    }
  }
  if (best.empty() && typed.size() >= 4) {  // Perhaps it is a part of a name.
    const auto whole = std::ranges::find_if(known, [&](auto name) { return name.find(typed) != name.npos; });
    if (whole != known.end()) best = *whole;
  }
  return best.empty() ? "" : fmt::format("; did you mean {}?", best);
}

std::string Wrap(std::span<const std::string> words, size_t indent, size_t width) {
  std::string text;
  size_t column = 0;
  for (const std::string& word : words) {
    if (column > 0 && column + 1 + word.size() > width) {
      text += '\n';
      column = 0;
    }
    const size_t spaces = column == 0 ? indent : 1;
    text.append(spaces, ' ').append(word);
    column += spaces + word.size();
  }
  return text + '\n';
}

}  // namespace weft
