#pragma once

#include <cstdlib>
#include <initializer_list>
#include <string>

#include "weft/base/files.h"

namespace weft {

// The first of these environment variables that is set and not empty.
inline std::string Variable(std::initializer_list<const char*> names, const std::string& fallback = "") {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return fallback;
}

// Where Weft keeps what it can fetch or make again.
inline Path UserCache() { return Path(Variable({"XDG_CACHE_HOME"}, Path(Variable({"HOME"})) / ".cache")) / "weft"; }

}  // namespace weft
