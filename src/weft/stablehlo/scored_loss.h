#pragma once

#include "weft/graph/ops/cross_entropy.h"

namespace weft::stablehlo {

// The op's outputs, from a loop over as many tiles as the tokens that have a weight fill.
Tensors CrossEntropyOfScored(const CrossEntropyOp& op, const Tensors& inputs, int64_t tile);

}  // namespace weft::stablehlo
