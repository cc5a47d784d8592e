#pragma once

#include <nlohmann/json.hpp>

#include "support/files.h"
#include "weft/base/array.h"

namespace weft {

inline std::vector<int32_t> IdsOf(const Array& array) { return {array.ints().begin(), array.ints().end()}; }

// What tests/oracles/grain_oracle.py saw.
inline nlohmann::json Recorded(const char* name) {
  return nlohmann::json::parse(ReadFile(Fixture("grain/record.json"), 1 << 20)).at(name);
}

}  // namespace weft
