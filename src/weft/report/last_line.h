#pragma once

#include <algorithm>
#include <string>

#include "weft/base/files.h"

namespace weft {

// The last line of a file of short records that has its line feed, which one cut short by a kill lacks.
inline std::string LastWholeLine(const Path& path) {
  if (!Inspect(path).is_file()) return "";
  const File file(path, File::Mode::kRead);
  std::string tail(std::min<int64_t>(file.size(), 1 << 16), '\0');
  file.ReadAt(file.size() - std::ssize(tail), std::as_writable_bytes(std::span(tail)));
  const size_t end = tail.rfind('\n');
  tail.resize(end == tail.npos ? 0 : end);
  return tail.substr(tail.rfind('\n') + 1);
}

}  // namespace weft
