#pragma once

#include "weft/config/rampup.h"
#include "weft/data/batch.h"

namespace weft {

// Sets per_device_batch_size and gradient_accumulation_steps so that a step has `rows` rows on the config's mesh.
// A device gets no more rows at a time than the config gave it, if the mesh allows, and otherwise as few as it can.
// If the mesh cannot cut that many, the step gets more, which ReadRows leaves empty.
void KeepGlobalBatch(Config& config, int64_t rows);

// The steps that it takes to train on that many `rows`.
int64_t StepsFor(const Config& config, int64_t full, int64_t rows);

// Reads the next `rows` of the data, and leaves the rest of the batch unscored. False if the data has run out.
bool ReadRows(BatchSource& source, int64_t rows, Batch& batch);

}  // namespace weft
