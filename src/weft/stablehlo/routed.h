#pragma once

#include "weft/graph/ops/routed.h"

// Routed products as a loop over blocks of rows that share an expert. Each expert adds at most one partly filled block.
namespace weft::stablehlo {

Tensor BlockwiseRoutedProduct(const RoutedProductOp& op, const Tensors& inputs, std::string_view precision);
Tensor BlockwiseRoutedOuter(const RoutedOuterOp& op, const Tensors& inputs, std::string_view precision);

}  // namespace weft::stablehlo
