#pragma once

#include "weft/view/cases.h"
#include "weft/view/history.h"

namespace weft::view {

// The more runs share a page, the less is kept of each one's log and samples.
History ReadHistory(const Source& source, size_t runs_on_page = 1);

}  // namespace weft::view
