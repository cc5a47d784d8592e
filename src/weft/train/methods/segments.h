#pragma once

#include "weft/graph/tensor.h"

// Between the tokens of packed rows and their sequences.
namespace weft {

// The sum of float32 x [rows, length] over each segment, as [rows, length rounded up to even], with segment s at s - 1.
Tensor SumBySegment(const Tensor& x, const Tensor& segments);

// Gives each token its segment's entry of such a table. Padding gets the first segment's.
Tensor SpreadOverSegments(const Tensor& table, const Tensor& segments);

}  // namespace weft
