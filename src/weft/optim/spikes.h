#pragma once

#include "weft/graph/tensor.h"

namespace weft {

struct SpikeOptions {
  int64_t interval = 128;
  double deviations = 6;
};

// What an optimizer remembers. It starts as zeros.
struct Slot {
  std::string_view name;
  int weight;  // The one that it is about and has the shape of, or -1.
  Tensor parameter;
  Tensor next;
};

struct SpikeVerdict {
  Tensor usual;  // An int32 scalar.
  Tensor count;  // Of usual steps, as if this were one.
  std::vector<Slot> slots;
};

// Whether the two float32 scalars are finite, and not far above those of the last steps. A spike joins that history, so
// a lasting rise becomes usual. Until half an interval has passed, all that is finite is usual.
SpikeVerdict JudgeStep(const SpikeOptions& options, const Tensor& loss, const Tensor& gradient_norm);

}  // namespace weft
