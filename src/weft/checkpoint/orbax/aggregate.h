#pragma once

#include <string_view>
#include <vector>

#include "weft/checkpoint/orbax/store.h"

namespace weft::orbax {

inline constexpr const char* kAggregateFile = "checkpoint";

// The keys that lead to an array.
using TreePath = std::vector<std::string>;

// Older checkpoints have their tree in one MessagePack file, as Flax writes it, with the small arrays inside.
struct Aggregate {
  std::vector<TreePath> arrays;  // Those inside, and those that it only names.
  Values values;                 // Those inside, as zarr.
};

Aggregate ParseAggregate(std::string_view bytes);

// What the array is called in the store.
std::string StoredName(const TreePath& path);

}  // namespace weft::orbax
