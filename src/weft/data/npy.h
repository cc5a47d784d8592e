#pragma once

#include <cstdint>
#include <optional>

#include "weft/base/files.h"

namespace weft {

// Where in a file its tokens are. They are little-endian integers.
struct TokenLayout {
  int64_t offset = 0;
  int64_t token_bytes = 0;
  int64_t tokens = 0;
  bool is_signed = false;
};

// What the header of a NumPy file says, or nothing if it has none, as OLMo's files have not.
std::optional<TokenLayout> ReadNpyHeader(const File& file);

}  // namespace weft
