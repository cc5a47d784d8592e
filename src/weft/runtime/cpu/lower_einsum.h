#pragma once

#include "weft/graph/op.h"

namespace weft::cpu {

// An einsum, plain or narrow, as a MatmulOp, with transposes only where its letters are not already grouped as
// matrices.
Tensor LowerEinsum(const Node& node, const Tensor& left, const Tensor& right);

// The same for a routed product or its gradient.
Tensor LowerRouted(const Node& node, Tensors inputs);

}  // namespace weft::cpu
