#pragma once

#include <span>
#include <string_view>

#include "weft/config/layers.h"

namespace weft {

// A key of an earlier MaxText, and the keys that have taken its place, as "a|b".
struct OlderName {
  std::string_view name, now;
};
std::span<const OlderName> OlderNames();

// The layer with those in place of it.
Layer WithNewerNames(Layer layer, Remarks& remarks);

}  // namespace weft
