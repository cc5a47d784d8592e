#include "weft/inference/prompt_lookup.h"

namespace weft {

std::vector<int32_t> LookUp(std::span<const int32_t> tokens, int64_t count) {
  constexpr int64_t kShortest = 2;
  constexpr int64_t kLongest = 4;
  const int64_t size = std::ssize(tokens);
  int64_t longest = kShortest - 1;
  int64_t from = size;
  for (int64_t end = size - 1; end > 0 && longest < kLongest && count > 0; --end) {
    int64_t length = 0;
    while (length < kLongest && length < end && tokens[end - 1 - length] == tokens[size - 1 - length]) ++length;
    if (length > longest) {
      longest = length;
      from = end;
    }
  }
  std::vector<int32_t> guesses;
  for (int64_t i = 0; i < count && from < size; ++i) guesses.push_back(tokens[from + i % (size - from)]);
  return guesses;
}

}  // namespace weft
