#include "weft/graph/ops/routed.h"

#include "weft/graph/ops/einsum.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/ranking.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/source.h"

namespace weft {
namespace {

Shape RowsOf(const Tensor& experts, int64_t features) {
  return {experts.size(0), experts.size(1), experts.size(2), features};
}

void CheckRows(const Tensor& rows, const Tensor& other, const Tensor& experts) {
  Require(experts.dtype() == kI32 && experts.rank() == 3 && rows.rank() == 4 && rows.size(0) == experts.size(0) &&
              rows.size(1) == experts.size(1) && (rows.size(2) == 1 || rows.size(2) == experts.size(2)),
          "{} does not have a row for each of the choices {}", rows, experts);
  Require(IsFloat(rows.dtype()) && rows.dtype() == other.dtype(), "{} and {} need one floating-point dtype", rows,
          other);
}

// [batch, length, k, experts, features], with zeros but at each row's own expert.
Tensor Masked(const Tensor& rows, const Tensor& experts, int64_t count) {
  return Select(ExpandDims(OneHot(experts, count), -1), ExpandDims(rows, 3), 0);
}

Tensor Ascending(const Tensor& keys) { return TopK(-keys, keys.count()).indices; }

}  // namespace

Types RoutedProductOp::Infer(const Tensors& inputs) const {
  const Tensor& x = inputs[0];
  const Tensor& matrices = inputs[1];
  CheckRows(x, matrices, inputs[2]);
  Require(matrices.rank() == 3 && matrices.size(transposed ? 2 : 1) == x.size(3), "rows of {} cannot meet {}", x,
          matrices);
  return {{x.dtype(), RowsOf(inputs[2], matrices.size(transposed ? 1 : 2))}};
}

Tensors RoutedProductOp::Define(const Tensors& inputs) const {
  return {Einsum(transposed ? "btkei,eoi->btko" : "btkei,eio->btko", Masked(inputs[0], inputs[2], inputs[1].size(0)),
                 inputs[1])};
}

Tensors RoutedProductOp::Vjp(const Backward& b) const {
  const Tensor x = Unrepeated(b.inputs[0]);
  const Tensor& matrices = b.inputs[1];
  const Tensor& experts = b.inputs[2];
  const Tensor to_matrices = Emit<RoutedOuterOp>({transposed ? b.cotangent : x, transposed ? x : b.cotangent, experts},
                                                 matrices.size(0), matrices.type().axes);
  const Tensor to_rows = Emit<RoutedProductOp>({b.cotangent, matrices, experts}, !transposed);
  return {to_rows.type().Matches(b.inputs[0].type()) ? to_rows : Sum(to_rows, 2), to_matrices};
}

Types RoutedOuterOp::Infer(const Tensors& inputs) const {
  CheckRows(inputs[0], inputs[1], inputs[2]);
  CheckRows(inputs[1], inputs[0], inputs[2]);
  return {{inputs[0].dtype(), {experts, inputs[0].size(3), inputs[1].size(3)}, axes}};
}

Tensors RoutedOuterOp::Define(const Tensors& inputs) const {
  return {Einsum("btkei,btko->eio", Masked(inputs[0], inputs[2], experts),
                 Broadcast(inputs[1], RowsOf(inputs[2], inputs[1].size(3))))};
}

Tensor RoutedProduct(const Tensor& x, const Tensor& matrices, const Tensor& experts) {
  return Emit<RoutedProductOp>({x, matrices, experts});
}

Tensor RoutedRows(const Tensor& table, const Tensor& experts) {
  const Type& type = table.type();
  const Axes axes = type.axes.empty() ? Axes() : Axes{type.axes[0], "", type.axes[1]};
  return RoutedProduct(Full({type.dtype, RowsOf(experts, 1)}, 1), ExpandDims(table, 1).WithAxes(axes), experts);
}

Tensor ForEachChoice(const Tensor& x, int64_t k) {
  return Broadcast(ExpandDims(x, 2), {x.size(0), x.size(1), k, x.size(2)});
}

Tensor Unrepeated(const Tensor& rows) {
  const Node& node = rows.node();
  const Shape one{rows.size(0), rows.size(1), 1, rows.size(3)};
  return node.As<BroadcastOp>() != nullptr && node.inputs[0].shape() == one ? node.inputs[0] : rows;
}

Grouping GroupBy(const Tensor& groups, int64_t count) {
  const Tensor counts = Squeeze(Sum(OneHot(groups, count), 0), 0);
  return {Ascending(groups), CumSum(counts, 0) - counts, counts};
}

Tensor PlacesOf(const Tensor& order) { return Ascending(order); }

}  // namespace weft
