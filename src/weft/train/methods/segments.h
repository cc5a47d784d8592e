#pragma once

#include "weft/graph/tensor.h"

// Ways to group the tokens of packed rows.
namespace weft {

// The sum of float32 x [rows, length] over each segment, as [rows, length rounded up to even], with segment s at s - 1.
Tensor SumBySegment(const Tensor& x, const Tensor& segments);

// Gives each token its segment's entry of such a table. Padding gets the first segment's.
Tensor SpreadOverSegments(const Tensor& table, const Tensor& segments);

// Deals x out along `axis` into `parts`, stacked on a new axis 0. Each part takes every so manyth entry, so a device
// that holds a run of that axis holds a share of each part.
Tensor Deal(const Tensor& x, int axis, int64_t parts);

}  // namespace weft
