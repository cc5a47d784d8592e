// A MatmulOp as a call of Multiply.

#include <algorithm>
#include <numeric>

#include "weft/runtime/cpu/fused_ops.h"
#include "weft/runtime/cpu/kernels/kernels.h"
#include "weft/runtime/cpu/kernels/matmul.h"

namespace weft::cpu {
namespace {

Product ProductOf(const Node& node, const Launch& l) {
  const MatmulOp& op = *node.As<MatmulOp>();
  const auto matrix = [](std::byte* data, DType dtype, int64_t rows, int64_t columns, bool transposed) {
    return Matrix{{data, dtype}, transposed ? rows : columns, transposed};
  };
  return {op.m,
          op.n,
          op.k,
          matrix(l.in[0], node.inputs[0].dtype(), op.m, op.k, op.transpose_a),
          matrix(l.in[1], node.inputs[1].dtype(), op.k, op.n, op.transpose_b),
          matrix(l.out[0], op.type.dtype, op.m, op.n, false),
          op.Adds(node) ? matrix(l.in.back(), op.type.dtype, op.m, op.n, false) : Matrix(),
          op.operands,
          op.dtype,
          op.integers,
          op.batch};
}

// A counting sort of the choices by their expert, with the dropped ones last. `starts` gets a number for each expert,
// one for those, and the end.
void SortChoices(std::span<const int32_t> ids, std::span<int32_t> starts, int32_t* order) {
  const auto experts = static_cast<uint32_t>(starts.size() - 2);
  const auto group = [&](int64_t choice) { return std::min(static_cast<uint32_t>(ids[choice]), experts); };
  std::ranges::fill(starts, 0);
  for (int64_t i = 0; i < std::ssize(ids); ++i) ++starts[group(i)];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (auto i = static_cast<int32_t>(ids.size()); i-- > 0;) order[--starts[group(i)]] = i;
}

// Rows are read and written where they lie, through the sorted order.
void MultiplyRouted(const Node& node, const Launch& l, int threads) {
  const MatmulOp& op = *node.As<MatmulOp>();
  const int64_t choices = node.inputs[2].count();
  const auto k = static_cast<int32_t>(node.inputs[2].size(2));
  int32_t* const order = Ints(l.workspace + MatmulWorkspace(threads));
  int32_t* const tokens = order + choices;
  const std::span starts(tokens + choices, op.batch + 2);
  SortChoices({Ints(l.in[2]), static_cast<size_t>(choices)}, starts, order);
  std::transform(order, order + choices, tokens, [&](int32_t choice) { return choice / k; });

  Product product = ProductOf(node, l);
  const auto rows_of = [&](int input) { return node.inputs[input].size(2) == k ? order : tokens; };
  product.a.rows = rows_of(0);
  if (op.routing == Routing::kDepth) {
    product.b.rows = rows_of(1);
  } else {
    product.c.rows = product.addend.rows = order;
  }
  MultiplyGroups(product, starts, l.workspace, l.pool);
}

}  // namespace

Kernel MatmulKernel(const Node& node, int threads) {
  const MatmulOp& op = *node.As<MatmulOp>();
  Kernel kernel{[&node](const Launch& l) { Multiply(ProductOf(node, l), l.workspace, l.pool); },
                MatmulWorkspace(threads),
                {},
                2.0 * static_cast<double>(op.m * op.n * op.k)};
  if (op.routing == Routing::kNone) {
    kernel.flops *= static_cast<double>(op.batch);
  } else {
    kernel.run = [&node, threads](const Launch& l) { MultiplyRouted(node, l, threads); };
    kernel.workspace_bytes += (2 * node.inputs[2].count() + op.batch + 2) * 4;
  }
  if (op.Adds(node)) kernel.in_place = {{0, static_cast<int>(node.inputs.size()) - 1}};
  return kernel;
}

}  // namespace weft::cpu
