#pragma once

#include <string>
#include <string_view>

namespace weft {

// The implemented keys that have `word` in their name or their group's, with their defaults. Empty if there are none.
std::string KeyHelp(std::string_view word);

// An implemented key's name, and what it means.
std::string DescribeKey(std::string_view name);

// All keys, as the Markdown of docs/config-reference.md.
std::string KeyReference();

// A line a key: its name, a tab, and implemented, no-effect or refused.
std::string KeyCoverage();

}  // namespace weft
