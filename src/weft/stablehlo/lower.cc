#include "weft/stablehlo/lower.h"

#include <algorithm>
#include <limits>

#include "weft/graph/autodiff.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/narrow.h"
#include "weft/graph/ops/ranking.h"
#include "weft/graph/ops/source.h"
#include "weft/graph/ops/tiled_cross_entropy.h"
#include "weft/graph/rewrite.h"
#include "weft/graph/scan.h"
#include "weft/stablehlo/blockwise_attention.h"
#include "weft/stablehlo/cudnn_attention.h"
#include "weft/stablehlo/instruction.h"
#include "weft/stablehlo/loop.h"
#include "weft/stablehlo/print.h"
#include "weft/stablehlo/routed.h"
#include "weft/stablehlo/scored_loss.h"

namespace weft::stablehlo {
namespace {

int64_t AttentionBlock(const Target& target) { return target.platform == Platform::kCpu ? 128 : kAttentionBlock; }

// XLA widens the operands again on a device that lacks their type.
Tensor NarrowProduct(const NarrowProductOp& op, const Tensor& a, const Tensor& b) {
  const EinsumOp& e = op.einsum;
  double most = op.left.largest * op.right.largest;
  for (int d = 0; d < a.rank(); ++d)
    most *= e.out.find(e.left[d]) == std::string::npos ? static_cast<double>(a.size(d)) : 1;
  const bool integers = op.left.is_integer();
  if (integers && most > INT32_MAX) return Product(e.left, e.right, e.out, a, b, kF32);
  return Cast(
      Product(e.left, e.right, e.out, a, b, integers ? kI32 : kF32, "DEFAULT", {op.left.element, op.right.element}),
      kF32);
}

// XLA orders by the bits, which would part the two zeros and put a NaN with a sign last.
Tensor TopIndices(const Tensor& x, const Type& indices) {
  const double nan = std::numeric_limits<double>::quiet_NaN();
  const Tensor keys = IsFloat(x.dtype()) ? Select(Equal(x, x), Select(Equal(x, 0), 0, x), nan) : x;
  const Types types{indices.As(x.dtype()), indices};
  return Emit<InstructionOp>({keys}, "chlo.top_k", types, fmt::format("k = {} : i64", indices.shape.back())).Sibling(1);
}

// A node's outputs in simpler ops, or nothing for a primitive.
Tensors Expand(const Node& node, const Tensors& inputs, const Target& target) {
  if (target.fused_attention) {
    if (Tensors fused = CudnnAttention(node, inputs); !fused.empty()) return fused;
  }
  if (const auto* op = node.As<EinsumOp>()) {
    return {Product(op->left, op->right, op->out, inputs[0], inputs[1], inputs[0].dtype(), target.precision)};
  }
  if (const auto* op = node.As<NarrowProductOp>()) return {NarrowProduct(*op, inputs[0], inputs[1])};
  if (const auto* op = node.As<RoutedProductOp>()) return {BlockwiseRoutedProduct(*op, inputs, target.precision)};
  if (const auto* op = node.As<RoutedOuterOp>()) return {BlockwiseRoutedOuter(*op, inputs, target.precision)};
  if (node.As<TopIndicesOp>()) return {TopIndices(inputs[0], node.types[0])};
  if (const auto* op = node.As<AttentionOp>()) return BlockwiseAttention(op->options, inputs, AttentionBlock(target));
  if (const auto* op = node.As<GradientOp<AttentionOp>>()) {
    return BlockwiseAttentionGradient(op->forward.options, inputs, AttentionBlock(target));
  }
  if (const auto* op = node.As<PagedAttentionOp>()) return BlockwisePagedAttention(*op, inputs);
  if (const auto* op = node.As<PagedScoresOp>()) return {BlockwisePagedScores(*op, inputs)};
  if (const auto* op = node.As<CrossEntropyOp>()) {
    return inputs[2].count() > kLossTile ? CrossEntropyOfScored(*op, inputs, kLossTile)
                                         : CrossEntropyByTiles(*op, inputs, {}, kLossTile);
  }
  return node.op->Define(inputs);
}

// Rewrites a graph into what can be printed, and follows which values are in the host's memory.
class Lowering {
 public:
  explicit Lowering(const Target& target) : target_(target) {}

  Function Main(const Function& function, const CompileOptions& options) {
    for (const int parameter : options.on_host) on_host_.insert(function.parameters[parameter]);
    const Tensors results = Inline(function, function.parameters);
    Function main{function.parameters, OnDevice(results)};
    for (const auto& [result, parameter] : options.donations) {
      if (!on_host_.contains(function.parameters[parameter])) continue;
      const Tensor& value = results[result];
      main.results[result] = on_host_.contains(value) ? value : MoveTo(Memory::kHost, value);
    }
    return main;
  }

 private:
  Tensors Inline(const Function& function, const Tensors& arguments) {
    return Call(function, arguments, [&](const Node& node, const Tensors& inputs) { return Outputs(node, inputs); });
  }

  // Each use fetches its own copy, so that none stays on the device in between.
  Tensors OnDevice(Tensors values) const {
    for (Tensor& value : values) {
      if (on_host_.contains(value)) value = MoveTo(Memory::kDevice, value);
    }
    return values;
  }

  Tensors Outputs(const Node& node, const Tensors& inputs) {
    if (node.As<AnnotateOp>()) return inputs;
    if (const auto* scan = node.As<ScanOp>()) return Scan(*scan, node.types, inputs);
    if (const auto* loop = node.As<LoopOp>()) {
      Function body{loop->body.parameters, Inline(loop->body, loop->body.parameters)};
      return Apply(std::make_shared<LoopOp>(std::move(body)), inputs);
    }
    Function expansion;
    for (const Tensor& input : inputs) expansion.parameters.push_back(Parameter(input.type(), node.layer));
    expansion.results = Expand(node, expansion.parameters, target_);
    if (!expansion.results.empty()) return Inline(expansion, OnDevice(inputs));
    const Tensors outputs = Rebuild(node, OnDevice(inputs));
    const auto* collective = node.As<CollectiveOp>();
    if (collective != nullptr && collective->kind == Collective::kReduceScatter) scattered_.push_back(outputs[0]);
    return outputs;
  }

  // A scan's inputs, behind a barrier where XLA would otherwise spend memory. It would put off an earlier
  // reduce-scatter, and so keep a whole gradient through the scan. And where a backward scan of one step has no loop to
  // set it apart, it would merge the recomputation with the forward pass.
  Tensors Fenced(const ScanOp& op, Tensors inputs) {
    Tensors held = std::exchange(scattered_, {});
    if (held.empty() && (op.length > 1 || !op.reverse)) return inputs;
    const int count = op.carries + op.stacks;
    held.insert(held.begin(), inputs.begin(), inputs.begin() + count);
    const Tensors fenced = Barrier(held);
    for (int i = 0; i < count; ++i) {
      if (on_host_.contains(inputs[i])) on_host_.insert(fenced[i]);
      inputs[i] = fenced[i];
    }
    return inputs;
  }

  // Every output is a carry of the loop. A stack on the host passes to and from the device one step at a time.
  Tensors Scan(const ScanOp& op, const Types& types, const Tensors& given) {
    const Tensors inputs = Fenced(op, given);
    const auto offloads = [&](int output) {
      return target_.has_host_memory() && std::ranges::count(op.offloaded, output) > 0;
    };
    Tensors initials(inputs.begin(), inputs.begin() + op.carries);
    while (initials.size() < types.size()) initials.push_back(Full(types[initials.size()], 0));

    const LoopBody body = [&](const Tensor& count, const Tensors& carries) {
      const Tensor step = op.reverse ? static_cast<double>(op.length - 1) - count : count;
      Tensors arguments = inputs;
      std::copy_n(carries.begin(), op.carries, arguments.begin());
      for (Tensor& stack : std::span(arguments).subspan(op.carries, op.stacks)) {
        const Tensor slice = DynamicSlice(stack, step, 1, 0);
        stack = Squeeze(on_host_.contains(stack) ? MoveTo(Memory::kDevice, slice) : slice, 0);
      }
      Tensors next = OnDevice(Inline(op.body, arguments));
      for (int i = op.carries; i < std::ssize(next); ++i) {
        const Tensor slice = ExpandDims(next[i], 0);
        next[i] = UpdateSlice(carries[i], offloads(i) ? MoveTo(Memory::kHost, slice) : slice, step, 0);
      }
      return next;
    };
    const Tensors outputs =
        op.ends_early ? Loop(Full({kI32}, 0), Min(inputs[0], static_cast<double>(op.length)), OnDevice(initials), body)
                      : Repeat(op.length, OnDevice(initials), body);
    scattered_.clear();  // The body's.
    for (int i = op.carries; i < std::ssize(outputs); ++i) {
      if (offloads(i)) on_host_.insert(outputs[i]);
    }
    return outputs;
  }

  Target target_;
  std::set<Tensor> on_host_;
  Tensors scattered_;  // What reduce-scatters gave since the last scan began or ended.
};

}  // namespace

std::string Lower(const Function& function, const CompileOptions& options, const Target& target) {
  CompileOptions placed = options;
  if (!target.has_host_memory()) placed.on_host.clear();
  return Print(Lowering(target).Main(function, placed), placed, target.devices);
}

}  // namespace weft::stablehlo
