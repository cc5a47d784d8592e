#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "weft/base/files.h"

namespace weft {

// The files of a split that TensorFlow Datasets has prepared under `folder`. `name` is NAME[/CONFIG][:VERSION], and of
// the versions that match, as 3.*.* does, the highest is taken.
std::vector<std::string> FindTfdsFiles(const Path& folder, std::string_view name, std::string_view split);

}  // namespace weft
