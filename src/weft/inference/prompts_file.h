#pragma once

#include <string>
#include <vector>

#include "weft/base/files.h"

namespace weft {

struct Prompt {
  std::string text;
  std::string where;  // For messages.
};

// One for each line that is not blank. A line of a .jsonl file is an object with the text as its "prompt".
std::vector<Prompt> ReadPrompts(const Path& path);

}  // namespace weft
