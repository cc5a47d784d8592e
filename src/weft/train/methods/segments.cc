#include "weft/train/methods/segments.h"

#include <algorithm>
#include <numeric>

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/source.h"

namespace weft {
namespace {

int64_t Width(const Tensor& segments) { return (segments.size(1) + 1) / 2 * 2; }

Tensor Places(const Tensor& segments) {
  return Max(segments - 1, 0) + Iota({segments.size(0), 1}, 0) * static_cast<double>(Width(segments));
}

}  // namespace

Tensor SumBySegment(const Tensor& x, const Tensor& segments) {
  const Shape shape{x.size(0), Width(segments)};
  return Reshape(ScatterAdd(Full({kF32, {Count(shape), 1}}, 0), Places(segments), ExpandDims(x, 2)), shape);
}

Tensor SpreadOverSegments(const Tensor& table, const Tensor& segments) {
  return Squeeze(Take(Reshape(table, {table.count(), 1}), Places(segments)), 2);
}

Tensor Deal(const Tensor& x, int axis, int64_t parts) {
  Shape shape = x.shape();
  shape[axis] /= parts;
  shape.insert(shape.begin() + axis + 1, parts);
  std::vector<int> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin(), order.begin() + axis + 1, order.begin() + axis + 2);
  return Transpose(Reshape(x, shape), order);
}

}  // namespace weft
