#pragma once

#include "weft/nn/scope.h"

namespace weft {

// `results` of a traced model, and its variables' states, traced again to read `weights`. Each of those that is packed
// takes the place of its plain self in `variables.weights`. With plain weights nothing changes.
Tensors UsePacked(const NamedArrays& weights, Variables& variables, const Tensors& results);

}  // namespace weft
