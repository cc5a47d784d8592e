#pragma once

#include "weft/graph/rewrite.h"

namespace weft::sharding {

// Nodes that run where the experts are: remote ops with the same choices, the first of which leads, and ops that treat
// each row by itself. Nothing that they read depends on them through a node that stays at home.
struct Trip {
  Tensors members;
  Tensors results;  // The members that are read at home.
};

// Traces the results. `known` has what stands for each value that the trip reads.
Tensors Travel(const Trip& trip, const TensorMap& known);

}  // namespace weft::sharding
