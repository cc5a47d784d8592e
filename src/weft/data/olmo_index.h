#pragma once

#include <string_view>

#include "weft/data/shards.h"

namespace weft {

// The list of OLMo's shards that MaxText's build_olmo_npy_index.py writes.
struct OlmoIndex {
  // Paths that start with `from` start with `to` instead.
  static OlmoIndex Read(const Path& file, std::string_view from, std::string_view to);

  // Fails unless they are as long as the index says.
  Shards Open() const;

  Path file;
  int64_t length = 0;  // Of a row.
  int64_t token_bytes = 0;
  std::vector<Path> paths;  // One may come twice, to be read twice.
  std::vector<int64_t> tokens;
};

}  // namespace weft
