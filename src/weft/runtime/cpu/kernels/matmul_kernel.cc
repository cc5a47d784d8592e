// A MatmulOp as a call of Multiply.

#include "weft/runtime/cpu/fused_ops.h"
#include "weft/runtime/cpu/kernels/choices.h"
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

// Rows are read and written where they lie, through the sorted order.
void MultiplyRouted(const Node& node, const Launch& l, int threads) {
  const MatmulOp& op = *node.As<MatmulOp>();
  const SortedChoices choices(node.inputs[2], Ints(l.in[2]), op.batch, l.workspace + MatmulWorkspace(threads));
  Product product = ProductOf(node, l);
  product.a.rows = choices.RowsOf(node.inputs[0].type());
  if (op.routing == Routing::kDepth) {
    product.b.rows = choices.RowsOf(node.inputs[1].type());
  } else {
    product.c.rows = product.addend.rows = choices.RowsOf(op.type);
  }
  MultiplyGroups(product, choices.starts(), l.workspace, l.pool);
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
    kernel.workspace_bytes += SortedChoices::Bytes(node.inputs[2], op.batch);
  }
  if (op.Adds(node)) kernel.in_place = {{0, static_cast<int>(node.inputs.size()) - 1}};
  return kernel;
}

}  // namespace weft::cpu
