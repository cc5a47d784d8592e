#pragma once

#include <string>
#include <string_view>

namespace weft {

constexpr std::string_view kHubScheme = "hf://";

struct HubName {
  std::string repository;  // "owner/name", or a bare "name".
  std::string revision;    // A branch, a tag or a commit.
  bool is_dataset = false;
};

// From hf://owner/name[@revision]. Neither part can lead out of the cache, or into another repository's folder.
HubName ParseHubName(std::string_view name);

// The same from owner/name[@revision].
HubName ParseDatasetName(std::string_view name);

// Whether `name` is a relative path that stays inside the folder it is joined to, on any system.
bool StaysInside(std::string_view name);

// In lower-case hexadecimal, as the hub writes them.
bool IsSha1(std::string_view text);
bool IsSha256(std::string_view text);

}  // namespace weft
