#include "weft/runtime/cpu/lower.h"

#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/narrow.h"
#include "weft/graph/ops/routed.h"
#include "weft/graph/ops/source.h"
#include "weft/graph/rewrite.h"
#include "weft/graph/scan.h"
#include "weft/runtime/cpu/exchange_ops.h"
#include "weft/runtime/cpu/fused_ops.h"
#include "weft/runtime/cpu/kernel.h"
#include "weft/runtime/cpu/lower_einsum.h"
#include "weft/runtime/cpu/lower_map.h"

namespace weft::cpu {
namespace {

// What stands for a node's first output, or an empty tensor to leave the node as it is.
// `sole_use` marks the inputs that nothing else reads.
using Pattern = Tensor(const Node& node, const Tensors& inputs, const std::vector<bool>& sole_use);

Function Replace(const Function& function, Pattern* pattern) {
  std::map<Tensor, int> uses;
  for (const Tensor& result : function.results) ++uses[result];
  for (const Tensor& first : SortNodes(function.results)) {
    for (const Tensor& input : first.node().inputs) ++uses[input];
  }
  const auto rule = [&](const Node& node, const Tensors& inputs) {
    if (const auto* scan = node.As<ScanOp>()) return scan->WithBody(Replace(scan->body, pattern), inputs);
    std::vector<bool> sole_use;
    for (const Tensor& input : node.inputs) sole_use.push_back(uses[input] == 1);
    const Tensor replacement = pattern(node, inputs, sole_use);
    return replacement ? Tensors{replacement} : Rebuild(node, inputs);
  };
  return {function.parameters, Rewrite(function.results, {}, rule)};
}

bool Is(const Node& node, Math math) {
  const auto* op = node.As<ElementwiseOp>();
  return op != nullptr && op->math == math;
}

Tensor MakeMatmuls(const Node& node, const Tensors& inputs, const std::vector<bool>& /*sole_use*/) {
  if (IsRouted(node)) return LowerRouted(node, inputs);
  return EinsumOf(node) != nullptr ? LowerEinsum(node, inputs[0], inputs[1]) : Tensor();
}

Tensor MakeExchanges(const Node& node, const Tensors& inputs, const std::vector<bool>& /*sole_use*/) {
  const auto* collective = node.As<CollectiveOp>();
  return collective != nullptr ? LowerCollective(*collective, inputs[0]) : Tensor();
}

// Moves a cast, a magnitude or an addition into the op that makes or reads its operand.
Tensor Absorb(const Node& node, const Tensors& inputs, const std::vector<bool>& sole_use) {
  if (const auto* matmul = node.As<MatmulOp>()) {
    const bool narrow = matmul->operands != matmul->dtype;  // Its operands are made for it, and best kept small.
    if (narrow) return {};
    // A product casts its operands as it packs them, so it can read weights in the dtype that they are kept in.
    Tensors uncast = inputs;
    for (const int operand : {0, 1}) uncast[operand] = Uncast(inputs[operand]);
    return Rebuild(node, uncast)[0];
  }
  if (const auto* op = node.As<ReduceOp>();
      op && op->reduction == Reduction::kMax && Is(inputs[0].node(), Math::kAbs)) {
    return Emit<LargestOp>(inputs[0].node().inputs, *op);
  }
  const bool is_add = Is(node, Math::kAdd);
  if (!is_add && !(Is(node, Math::kCast) && node.types[0].dtype == kF32)) return {};
  for (size_t i = inputs.size(); i-- > 0;) {
    const Node& maker = inputs[i].node();
    if (!sole_use[i]) continue;
    if (const auto* matmul = maker.As<MatmulOp>(); matmul != nullptr && !matmul->Adds(maker)) {
      MatmulOp fused = *matmul;
      fused.type = node.types[0];
      Tensors operands = maker.inputs;
      if (is_add) operands.push_back(inputs[1 - i]);
      return Emit<MatmulOp>(operands, fused);
    }
    // A tied embedding's gradient. This alone reorders a sum, and remat cannot change whether it applies.
    if (is_add && maker.As<ScatterAddOp>() != nullptr && IsFullOf(maker.inputs[0], 0)) {
      return ScatterAdd(inputs[1 - i], maker.inputs[1], maker.inputs[2]);
    }
  }
  return {};
}

}  // namespace

Function Lower(const Function& function) {
  Function lowered = Decompose(
      function, [](const Node& node) { return HasKernel(node) || EinsumOf(node) != nullptr || IsRouted(node); });
  for (Pattern* pattern : {MakeExchanges, MakeMatmuls, Absorb, LowerToMap}) lowered = Replace(lowered, pattern);
  return lowered;
}

}  // namespace weft::cpu
