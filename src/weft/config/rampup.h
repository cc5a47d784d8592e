#pragma once

#include "weft/config/config.h"

// How a batch grows under enable_rampup_batch_size.
namespace weft {

// A stage lasts until it has trained on so many rows.
double RowsOfStage(const Config& config);

// The rows that step number `step` trains on: `full`, once the batch has ramped up.
int64_t RowsAt(const Config& config, int64_t full, int64_t step);

}  // namespace weft
