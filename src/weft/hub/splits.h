#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "weft/hub/card.h"
#include "weft/hub/file_tree.h"

namespace weft {

// The splits that the names of the files under `folder` show, by the rules of the `datasets` library. `folder` is
// empty or ends in a slash, and the patterns start with it.
SplitPatterns GuessSplits(FileTree& tree, const std::string& folder);

// The format that most of the files have, by their extensions. It removes the files of other formats.
std::string KeepUsualFormat(std::vector<std::string>& names);

bool IsFormat(std::string_view name);

}  // namespace weft
