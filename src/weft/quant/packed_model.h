#pragma once

#include "weft/graph/ops/packed.h"
#include "weft/nn/scope.h"

// A model that reads packed matrices in place of its kernels, and of an embedding that is also its head.
namespace weft {

// A weight, as the matrix that a product reads.
struct WeightMatrix {
  explicit WeightMatrix(const Weight& weight);

  // The parameters that stand for it: the values, for integers the scales, and for int4 a gain for each depth.
  Weights Packed(Packing packing) const;

  std::string name;
  int64_t layers = 0;   // If it is a stack.
  int64_t experts = 0;  // If it has a matrix for each.
  int64_t depth, columns;
  bool transposed;  // An embedding has a row for each column.
  Axes axes;        // Of the packed tensors.
};

// Whether the weight is the matrices of a routed product.
bool IsOfExperts(const Weight& weight);

// `results` of a traced model, and its variables' states, traced again to read `weights`. Each of those that is packed
// takes the place of its plain self in `variables.weights`. With plain weights nothing changes.
Tensors UsePacked(const NamedArrays& weights, Variables& variables, const Tensors& results);

}  // namespace weft
