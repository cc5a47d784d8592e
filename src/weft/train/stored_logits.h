#pragma once

#include "weft/data/batch.h"
#include "weft/runtime/backend.h"
#include "weft/train/teacher.h"

namespace weft {

// The batches of `source`, with the teacher's largest logits from offline_data_dir. First it runs the teacher over
// those of the next `rows` that the folder lacks, and lets go of it. Every process calls it.
std::unique_ptr<BatchSource> WithStoredLogits(const Config& config, const Teacher& teacher,
                                              std::unique_ptr<BatchSource> source, int64_t rows, Backend& backend);

}  // namespace weft
