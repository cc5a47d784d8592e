#pragma once

#include "weft/view/comparison.h"

namespace weft::view {

// The table, where the losses part, and the keys that differ.
std::string ForTerminal(const Comparison& comparison);

}  // namespace weft::view
