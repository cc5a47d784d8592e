#pragma once

#include <map>
#include <optional>

#include "weft/base/array.h"
#include "weft/config/config.h"

namespace weft {

// One of MaxText's arrays, as all or one layer of a weight of ours.
struct OrbaxWeight {
  std::string ours;
  Shape shape;
  std::optional<int64_t> row;  // In our stack of layers, if it is one of them.
  bool swapped = false;        // It is the whole stack, with the layers on its second axis.
};

// By MaxText's names, as config.scan_layers and config.param_scan_axis have them.
std::map<std::string, OrbaxWeight> OrbaxLayout(const Config& config);

}  // namespace weft
