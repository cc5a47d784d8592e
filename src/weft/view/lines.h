#pragma once

#include <functional>

#include "weft/base/files.h"

namespace weft::view {

// Visits the lines of a text file that may be growing, or damaged in places. Only the last can be without its end.
// An Error of the visitor is given the file and the line.
void ForEachLine(const Path& path, const std::function<void(std::string_view line, bool ended)>& visit);

}  // namespace weft::view
