#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "weft/base/wire.h"

namespace weft::orbax {

inline Wire WireOver(std::string_view bytes) { return {bytes, "it ends too early, or a number in it is too long"}; }

// The bytes before the CRC-32C that ends them. Throws unless it is theirs.
std::string_view WithoutChecksum(std::string_view bytes);
std::string ChecksumOf(std::string_view bytes);

// Throws if the result would pass `limit` bytes.
std::string Unzstd(std::string_view bytes, int64_t limit);

}  // namespace weft::orbax
