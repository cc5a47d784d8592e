#pragma once

#include "weft/config/config.h"
#include "weft/nn/paging.h"

namespace weft {

// The pages of each kind, given what one takes and what memory is free on a device. If they cannot hold a sequence of
// max_target_length, the layout's longest is less.
PageLayout SizeCache(const Config& config, const std::map<Reach, int64_t>& page_bytes, int64_t free_bytes,
                     int64_t step_tokens);

}  // namespace weft
