#pragma once

#include "weft/graph/is.h"

// Products in which each row meets the matrix of its own expert. A token has k choices, and each is a row:
// [batch, length, k, features]. Rows stay in the order of their tokens. Whatever runs a product groups them by expert.
//
// `experts` is int32 [batch, length, k]. A choice whose expert is out of range is dropped, and its product is zero.
namespace weft {

// Inputs: the rows, the matrices [experts, in, out] or transposed [experts, out, in], and the experts.
struct RoutedProductOp final : Op {
  explicit RoutedProductOp(bool transposed = false) : transposed(transposed) {}
  std::string_view Name() const override { return "routed_product"; }
  Types Infer(const Tensors& inputs) const override;
  Tensors Define(const Tensors& inputs) const override;
  Tensors Vjp(const Backward& b) const override;
  bool transposed;
};

// The matrices' gradient: for each expert, the sum of its rows' outer products.
// Inputs: rows of `in` features, rows of `out` features, and the experts.
struct RoutedOuterOp final : Op {
  RoutedOuterOp(int64_t experts, Axes axes) : experts(experts), axes(std::move(axes)) {}
  std::string_view Name() const override { return "routed_outer"; }
  Types Infer(const Tensors& inputs) const override;
  Tensors Define(const Tensors& inputs) const override;
  int64_t experts;
  Axes axes;
};

inline bool IsRouted(const Node& node) { return Is<RoutedProductOp, RoutedOuterOp>(node); }

// x[b, t, j] times matrices[experts[b, t, j]], summed in float32. x may have one row for all of a token's choices.
Tensor RoutedProduct(const Tensor& x, const Tensor& matrices, const Tensor& experts);

// Each choice's row of a table [experts, features], such as a bias.
Tensor RoutedRows(const Tensor& table, const Tensor& experts);

// x [batch, length, features] as the row of each of k choices. A product does not make the copies.
Tensor ForEachChoice(const Tensor& x, int64_t k);

// The one row a token that these rows repeat, or else the rows themselves.
Tensor Unrepeated(const Tensor& rows);

// Items sorted by their group, and inside it by their number. All are int32 vectors.
struct Grouping {
  Tensor order;           // The item at each place.
  Tensor starts, counts;  // Of each group's places.
};

// `groups` has each item's, in [0, count]. Items of the group `count` come last, and belong to none.
Grouping GroupBy(const Tensor& groups, int64_t count);

// The place of each item, given the item at each place.
Tensor PlacesOf(const Tensor& order);

}  // namespace weft
