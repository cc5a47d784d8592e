#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace weft {

// Guesses `count` more tokens: those that followed where the last two to four tokens stood before. The longest match
// counts, and of those the latest. Without one there is no guess.
std::vector<int32_t> LookUp(std::span<const int32_t> tokens, int64_t count);

}  // namespace weft
