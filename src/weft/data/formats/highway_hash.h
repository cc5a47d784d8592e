#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace weft {

// The 64-bit HighwayHash (arXiv:1612.06257), which is Riegeli's checksum. The Highway SIMD library does not have it.
uint64_t HighwayHash(const std::array<uint64_t, 4>& key, std::string_view bytes);

}  // namespace weft
