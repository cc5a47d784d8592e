#pragma once

#include <string_view>
#include <vector>

#include "weft/base/files.h"

namespace weft {

inline bool IsHidden(const Path& path) { return path.filename().native().starts_with('.'); }

inline bool HasWildcard(std::string_view pattern) { return pattern.find_first_of("*?[") != std::string_view::npos; }

// What matches, on a disk or in a store, sorted. As in a shell, `*`, `?` and `[a-z]` match within a name but not its
// leading dot, `**` matches any number of folders, and `~` is the home folder. A path that exists as written matches
// only itself.
std::vector<FileInfo> Matches(std::string_view pattern);

// Their paths.
std::vector<Path> Glob(std::string_view pattern);

}  // namespace weft
