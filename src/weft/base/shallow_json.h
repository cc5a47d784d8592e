#pragma once

#include <climits>
#include <string_view>

namespace weft {

inline constexpr int kMostJsonNesting = 64;

// Throws if the JSON nests deeper than `levels`. Check before parsing: each level costs the parser many times the byte
// that opens it. `most_keys` limits each object, for a parser that keeps keys in order and so compares all their pairs.
void RequireShallow(std::string_view json, int levels = kMostJsonNesting, std::string_view name = "JSON",
                    int most_keys = INT_MAX);

}  // namespace weft
