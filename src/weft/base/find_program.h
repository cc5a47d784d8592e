#pragma once

#include <unistd.h>

#include <optional>
#include <ranges>
#include <string>
#include <string_view>

#include "weft/base/environment.h"
#include "weft/base/files.h"

namespace weft {

// The first program of that name in the absolute folders of PATH.
inline std::optional<Path> FindProgram(std::string_view name) {
  const std::string folders = Variable({"PATH"});
  for (const auto folder : std::views::split(folders, ':')) {
    Path program = Path(std::string(folder.begin(), folder.end())) / name;
    if (program.is_absolute() && IsFile(program) && access(program.c_str(), X_OK) == 0) return program;
  }
  return std::nullopt;
}

}  // namespace weft
