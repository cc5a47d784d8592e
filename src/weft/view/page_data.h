#pragma once

#include "weft/view/comparison.h"

namespace weft::view {

// A case as JSON for the page's script. It has no "<", so it can stand inside a script element.
// The more runs share the page, the sooner their curves give way to means and ranges of neighbouring steps.
std::string ForPage(const Comparison& comparison, size_t runs_on_page);

}  // namespace weft::view
