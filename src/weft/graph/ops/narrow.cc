#include "weft/graph/ops/narrow.h"

#include <cmath>

#include "weft/graph/ops/elementwise.h"

namespace weft {

Tensor Nearest(const NumberFormat& format, const Tensor& x) {
  const Tensor bounded = Clamp(x, format.largest);
  if (format.is_integer()) return Round(bounded);
  const Tensor spacing = Max(Binade(bounded), format.smallest_normal) * std::ldexp(1, -format.fraction_bits);
  return Round(bounded / spacing) * spacing;
}

Tensors NarrowProductOp::Define(const Tensors& inputs) const {
  return {Emit<EinsumOp>({Cast(inputs[0], kF32), Cast(inputs[1], kF32)}, einsum)};
}

const EinsumOp* EinsumOf(const Node& node) {
  const auto* narrow = node.As<NarrowProductOp>();
  return narrow != nullptr ? &narrow->einsum : node.As<EinsumOp>();
}

}  // namespace weft
