#pragma once

#include "weft/base/thread_pool.h"
#include "weft/graph/ops/packed.h"
#include "weft/runtime/cpu/kernels/elements.h"

namespace weft::cpu {

struct PlainMatrix {
  Elements elements;
  int64_t depth, columns;
  bool transposed = false;  // It is stored as [columns, depth].
};

// Fills arrays of the PackedTypes, with the same bytes on every CPU. Returns false if a number is not finite, or too
// large for a scale.
//
// One more array gets a gain for each depth, by which the weights are divided and a product's input must be multiplied.
// Training leaves small weights where inputs are large, and without gains a block's scale rounds those the worst.
[[nodiscard]] bool PackMatrix(const PlainMatrix& from, Packing packing, std::span<const Array> into, ThreadPool& pool);

}  // namespace weft::cpu
