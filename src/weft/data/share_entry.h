#pragma once

#include <memory>

#include "weft/data/cache_entry.h"

namespace weft {

// Gives every process the entry that the first has. One that does not find it in its own `cache` is sent a copy, once
// for each disk. Every process calls it, and only the first passes an entry.
std::shared_ptr<CacheEntry> ShareEntry(const Path& cache, std::shared_ptr<CacheEntry> entry);

}  // namespace weft
