#include "weft/runtime/cpu/lower_einsum.h"
#include "weft/graph/ops/routed.h"

#include <algorithm>

#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/narrow.h"
#include "weft/runtime/cpu/fused_ops.h"

namespace weft::cpu {
namespace {

// A tensor with a letter for each dimension.
struct Term {
  Tensor tensor;
  std::string letters;

  bool Has(char letter) const { return letters.find(letter) != std::string::npos; }

  Shape Sizes(const std::string& some) const {
    Shape sizes;
    for (const char letter : some) sizes.push_back(tensor.shape()[letters.find(letter)]);
    return sizes;
  }

  Tensor InOrder(const std::string& wanted) const {
    std::vector<int> order;
    for (const char letter : wanted) order.push_back(static_cast<int>(letters.find(letter)));
    return wanted == letters ? tensor : Transpose(tensor, order);
  }
};

}  // namespace

Tensor LowerEinsum(const Node& node, const Tensor& left, const Tensor& right) {
  const EinsumOp& op = *EinsumOf(node);
  Term a{left, op.left};
  Term b{right, op.right};
  if (!op.out.empty() && !b.Has(op.out.back())) std::swap(a, b);  // The result's last letters are its columns.

  std::string batch;
  std::string m;
  std::string n;
  std::string k;
  for (const char letter : op.out) {
    if (a.Has(letter)) {
      (b.Has(letter) ? batch : m) += letter;
    } else {
      n += letter;
    }
  }
  std::ranges::copy_if(a.letters, std::back_inserter(k), [&](char c) { return op.out.find(c) == std::string::npos; });

  MatmulOp matmul;
  matmul.batch = Count(a.Sizes(batch));
  matmul.m = Count(a.Sizes(m));
  matmul.n = Count(b.Sizes(n));
  matmul.k = Count(a.Sizes(k));
  matmul.transpose_a = a.letters != batch + m + k && a.letters == batch + k + m;
  matmul.transpose_b = b.letters != batch + k + n && b.letters == batch + n + k;
  matmul.operands = left.dtype();
  matmul.dtype = node.types[0].dtype;
  const auto* narrow = node.As<NarrowProductOp>();
  matmul.integers = narrow != nullptr && narrow->left.is_integer() && narrow->right.is_integer() &&
                    matmul.operands == kBF16 && matmul.k <= kMostIntegerDepth;
  matmul.type = {matmul.dtype, a.Sizes(batch + m)};
  std::ranges::copy(b.Sizes(n), std::back_inserter(matmul.type.shape));
  const Tensor product = Emit<MatmulOp>({matmul.transpose_a ? a.tensor : a.InOrder(batch + m + k),
                                         matmul.transpose_b ? b.tensor : b.InOrder(batch + k + n)},
                                        matmul);
  return Term{product, batch + m + n}.InOrder(op.out);
}

Tensor LowerRouted(const Node& node, Tensors inputs) {
  MatmulOp matmul;
  matmul.type = node.types[0];
  matmul.operands = matmul.dtype = matmul.type.dtype;
  matmul.n = matmul.type.shape.back();
  inputs[0] = Unrepeated(inputs[0]);
  if (const auto* product = node.As<RoutedProductOp>()) {
    matmul.routing = Routing::kRows;
    matmul.batch = inputs[1].size(0);
    matmul.m = inputs[2].count();
    matmul.k = inputs[0].size(3);
    matmul.transpose_b = product->transposed;
  } else {
    matmul.routing = Routing::kDepth;
    matmul.batch = matmul.type.shape[0];
    matmul.m = inputs[0].size(3);
    matmul.k = inputs[2].count();
    matmul.transpose_a = true;
    inputs[1] = Unrepeated(inputs[1]);
  }
  return Emit<MatmulOp>(std::move(inputs), matmul);
}

}  // namespace weft::cpu
