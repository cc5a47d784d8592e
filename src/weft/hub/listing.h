#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace weft {

struct ListedFile {
  int64_t bytes = 0;
  std::string blob_id;
  std::string sha256;    // Only of a large file.
  std::string xet_hash;  // Kept for huggingface_hub, which reads the same cache.
};

// All the files of a commit, by name. Every name stays inside the repository.
using Listing = std::map<std::string, ListedFile>;

// Adds the files on one page of the hub's tree API.
void AddPage(std::string_view json, Listing& listing);

// The commit in the hub's description of a revision.
std::string CommitIn(std::string_view json);

// The address of the next page in a Link header, or empty.
std::string NextPageIn(std::string_view link);

// As huggingface_hub caches it. A text of another version, or a damaged one, gives nothing.
std::string ToCachedJson(const Listing& listing);
std::optional<Listing> FromCachedJson(std::string_view json);

}  // namespace weft
