#pragma once

#include "weft/train/methods/method.h"

namespace weft {

// With offline_data_dir these are its extra columns, each [rows, length, distill_top_k].
enum StoredColumn : uint8_t { kTopIds, kTopLogits };

Method DistillationMethod(const Config& config);

// Into how many parts to Deal the length of `tokens`, so that a device can hold all the logits of one.
int64_t PartsForLogits(const Config& config, const Tensor& tokens);

}  // namespace weft
