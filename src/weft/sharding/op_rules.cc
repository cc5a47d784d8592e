// How each op is partitioned. Most need only a signature.

#include <algorithm>

#include "weft/graph/autodiff.h"
#include "weft/graph/ops/activation.h"
#include "weft/graph/ops/adamw.h"
#include "weft/graph/ops/attention.h"
#include "weft/graph/ops/cross_entropy.h"
#include "weft/graph/ops/delta_rule.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/narrow.h"
#include "weft/graph/ops/norm.h"
#include "weft/graph/ops/packed.h"
#include "weft/graph/ops/paged_attention.h"
#include "weft/graph/ops/ranking.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/rope.h"
#include "weft/graph/ops/routed.h"
#include "weft/graph/ops/tiles.h"
#include "weft/graph/rewrite.h"
#include "weft/sharding/mesh_config.h"
#include "weft/sharding/partitioner.h"

namespace weft::sharding {
namespace {

std::string WholeAlong(int rank, int axis) { return Letters(rank).replace(axis, 1, "_"); }

// Empty for an op that has none. The last term on each side stands for all that follow.
std::string SignatureOf(const Node& node) {
  const int rank = node.inputs.empty() ? 0 : node.inputs[0].rank();
  const std::string all = Letters(rank);
  const auto whole_along = [&](int axis) { return fmt::format("{0}->{0}", WholeAlong(rank, axis)); };
  if (node.As<ElementwiseOp>() || node.As<SigmoidUnitOp>() || node.As<GradientOp<SigmoidUnitOp>>() ||
      node.As<CollectiveOp>()) {
    return fmt::format("{0}->{0}", all);
  }
  if (node.As<WidenTilesOp>()) return fmt::format("{0}->{0}", all);
  if (node.As<AdamWOp>()) return fmt::format("{0},{0},{0},{0},->{0},{0},{0},", all);
  if (node.As<SumSquaresOp>()) return all + "->";
  if (node.As<NormOp>()) return fmt::format("{0},_->{0}", WholeAlong(rank, rank - 1));
  if (node.As<GradientOp<NormOp>>()) return fmt::format("{0},_,{0}->{0},_", WholeAlong(rank, rank - 1));
  if (node.As<RopeOp>()) return "bth_,bt_->bth_";
  if (const auto* op = node.As<PagedAttentionOp>()) {
    return fmt::format("__h_,__,__,__,__,,__h__,__h__{},{}->__h_,__h",
                       op->coding == PageCoding::kPlain ? "" : ",__h__,__h__",
                       node.inputs.back().size(2) == 1 ? "____" : "__h_");  // The last is that of a choice, if any.
  }
  if (node.As<PagedScoresOp>()) return "__h_,__,__,__,__,,__h__->__h_";
  if (node.As<PagedDeltaRuleOp>()) return "__h_,__h_,__h_,__h,__h,__,__h_->__h_,__h_";
  if (const auto* op = node.As<PutOp>()) {
    std::string whole = all;
    for (const int64_t axis : op->axes) whole[axis] = '_';
    std::string part = whole;
    std::erase(part, '_');
    return fmt::format("{0},__,_{1}->{0}", whole, part);
  }
  if (node.As<TopIndicesOp>() || node.As<TakeAlongOp>() || node.As<ScatterAlongOp>()) return whole_along(rank - 1);
  if (const auto* op = node.As<SliceOp>()) return whole_along(op->axis);
  if (const auto* op = node.As<ConcatOp>()) return whole_along(op->axis);
  if (const auto* op = node.As<ReduceOp>()) {
    return op->reduction == Reduction::kSum ? all + "->" + WholeAlong(rank, op->axis) : whole_along(op->axis);
  }
  if (const auto* op = node.As<TransposeOp>()) {
    std::string out;
    for (const int axis : op->order) out += all[axis];
    return all + "->" + out;
  }
  return {};
}

// The axes over which a linear op's inputs may stay partial sums. Making a whole input partial costs a pass over it,
// which pays for a scalar, or where the sum is deferred.
MeshAxes StayPartial(const Partitioner& p, const Node& node, const Signature& signature) {
  const auto* elementwise = node.As<ElementwiseOp>();
  const auto* reduce = node.As<ReduceOp>();
  const bool rounds = elementwise != nullptr && elementwise->math == Math::kCast && IsFloat(node.inputs[0].dtype()) &&
                      IsFloat(elementwise->cast_to);
  const bool linear = node.As<SliceOp>() || node.As<ConcatOp>() || node.As<TransposeOp>() ||
                      (reduce != nullptr && reduce->reduction == Reduction::kSum) ||
                      (elementwise != nullptr && elementwise->math == Math::kAdd);
  MeshAxes axes;
  for (const Tensor& input : node.inputs) {
    for (const std::string& axis : p.ShardingOf(input).partial) {
      const auto is_partial = [&](const Tensor& other) { return Has(p.ShardingOf(other).partial, axis); };
      const bool stays = Has(p.strategy().deferred, axis)
                             ? linear || rounds
                             : linear && (input.rank() == 0 || std::ranges::all_of(node.inputs, is_partial));
      if (stays && !Has(axes, axis) && !signature.OfInput(0).Cuts(axis)) axes.push_back(axis);
    }
  }
  std::ranges::sort(axes);
  return axes;
}

// Where both operands are cut alike nothing need move. Then the result's own axes decide, and FSDP's gathers follow.
Shards PartitionEinsum(Partitioner& p, const Node& node, const EinsumOp& op) {
  Signature signature(p, node, fmt::format("{},{}->{}", op.left, op.right, op.out));
  const Sharding& left = p.ShardingOf(node.inputs[0]);
  const Sharding& right = p.ShardingOf(node.inputs[1]);
  for (size_t d = 0; d < op.left.size(); ++d) {
    const size_t other = op.right.find(op.left[d]);
    if (other == std::string::npos || left.dims[d].cycles != right.dims[other].cycles) continue;
    Split common = left.dims[d];
    common.axes.erase(std::ranges::mismatch(common.axes, right.dims[other].axes).in1, common.axes.end());
    signature.Propose(op.left[d], common);
  }
  if (!op.axes.empty()) {
    signature.Propose(op.out, p.strategy().Demand(node.types[0], "an activation of " + node.layer));
    return signature.Apply();
  }
  for (const char letter : op.out) {
    if (const size_t d = op.left.find(letter); d != std::string::npos) signature.Propose(letter, left.dims[d]);
    if (const size_t d = op.right.find(letter); d != std::string::npos) signature.Propose(letter, right.dims[d]);
  }
  return signature.Apply();
}

// The weights stay where they are, and the few rows that meet them travel.
Shards PartitionPackedProduct(Partitioner& p, const Node& node) {
  Signature signature(p, node, fmt::format("{0}y,zy_->{0}z", Letters(node.inputs[0].rank() - 1)));
  signature.FollowInput(1);
  signature.FollowInputs();
  return signature.Apply();
}

// A recurrence needs whole rows, so the axes that cut those cut the heads instead.
Shards PartitionDeltaRule(Partitioner& p, const Node& node) {
  Signature signature(p, node,
                      node.As<DeltaRuleOp>() != nullptr ? "b_h_,b_h_,b_h_,b_h->b_h_"
                                                        : "b_h_,b_h_,b_h_,b_h,b_h,b_h_->b_h_,b_h_,b_h_,b_h");
  signature.FollowInputs();
  Split heads = signature.SplitOf('h');
  std::ranges::copy(p.ShardingOf(node.inputs[2]).dims[1].axes, std::back_inserter(heads.axes));
  signature.Propose('h', heads);
  return signature.Apply();
}

// Only each device's own largest travels.
Shards PartitionMax(Partitioner& p, const Node& node, int axis) {
  Sharding sharding{p.ShardingOf(node.inputs[0]).dims};
  const Tensor own = MaxOver(p.Local(node.inputs[0], sharding), axis);
  const MeshAxes cut = std::exchange(sharding.dims[axis], {}).axes;
  Require<DoesNotDivide>(!Has(cut, kMicrobatchAxis),
                         "this quantization takes a scale from all rows of the batch, which a pipeline never has at "
                         "once. Use no pipeline, or intmp, jax_mxfp8, or int8 with quantization_local_shard_count=0");
  return {{cut.empty() ? own : AllMax(own, p.place().GroupOf(cut)), sharding}};
}

// A cut survives if some dimension of the result starts where its own did, and divides.
Shards PartitionReshape(Partitioner& p, const Node& node) {
  const Tensor& x = node.inputs[0];
  const Shape& shape = node.types[0].shape;
  Sharding from = p.ShardingOf(x);
  Sharding to{std::vector<Split>(shape.size()), from.partial};
  for (int d = 0; d < x.rank(); ++d) {
    const Split split = std::exchange(from.dims[d], {});
    for (size_t e = 0; e < shape.size() && !split.axes.empty(); ++e) {
      const bool aligned = Count(std::span(shape).first(e)) == Count(std::span(x.shape()).first(d));
      if (aligned && shape[e] % (p.place().Size(split.axes) * split.cycles) == 0) from.dims[d] = to.dims[e] = split;
    }
  }
  return {{Reshape(p.Local(x, from), ShardType(p.strategy().mesh, node.types[0], to).shape), to}};
}

Shards PartitionBroadcast(Partitioner& p, const Node& node) {
  const Sharding sharding{p.ShardingOf(node.inputs[0]).dims};
  const Type type = ShardType(p.strategy().mesh, node.types[0], sharding);
  return {{Broadcast(p.Local(node.inputs[0], sharding), type.shape), sharding}};
}

Shards PartitionAnnotation(Partitioner& p, const Node& node, const AnnotateOp& op) {
  const Sharding& now = p.ShardingOf(node.inputs[0]);
  const Sharding sharding =
      op.axes.empty() || (p.IsTerm(node.inputs[0]) && !now.partial.empty()) ? now : p.Settled(node.types[0], now);
  return {{p.Local(node.inputs[0], sharding), sharding}};
}

// For a composite whose parts have rules.
Shards PartitionDefinition(Partitioner& p, const Node& node) {
  const Function definition = Definition(*node.op, node.inputs);
  const auto shards_of = [](Partitioner& owner, const Tensors& values) {
    Shards shards;
    for (const Tensor& x : values) shards.push_back({owner.Local(x, owner.ShardingOf(x)), owner.ShardingOf(x)});
    return shards;
  };
  Partitioner inner(p.place());
  inner.Run(definition, shards_of(p, node.inputs));
  return shards_of(inner, definition.results);
}

// Right for any op: every device computes all of it.
Shards Replicate(Partitioner& p, const Node& node) {
  Tensors inputs;
  for (const Tensor& input : node.inputs) inputs.push_back(p.Local(input, Sharding::Replicated(input.rank())));
  Shards shards;
  for (const Tensor& output : Rebuild(node, inputs)) shards.push_back({output, Sharding::Replicated(output.rank())});
  return shards;
}

}  // namespace

Shards PartitionOp(Partitioner& p, const Node& node) {
  if (const auto* op = node.As<ReduceOp>(); op && op->reduction == Reduction::kMax)
    return PartitionMax(p, node, op->axis);
  if (const std::string spec = SignatureOf(node); !spec.empty()) {
    Signature signature(p, node, spec);
    signature.FollowInputs();
    return signature.Apply(StayPartial(p, node, signature));
  }
  if (const auto* op = node.As<AnnotateOp>()) return PartitionAnnotation(p, node, *op);
  if (const EinsumOp* op = EinsumOf(node)) return PartitionEinsum(p, node, *op);
  if (const auto* op = node.As<PackedProductOp>())
    return (op->routed ? PartitionRouted : PartitionPackedProduct)(p, node);
  if (IsRouted(node)) return PartitionRouted(p, node);
  if (node.As<ReshapeOp>()) return PartitionReshape(p, node);
  if (node.As<BroadcastOp>()) return PartitionBroadcast(p, node);
  if (node.As<AttentionOp>() || node.As<GradientOp<AttentionOp>>()) return PartitionAttention(p, node);
  if (node.As<SinkAttentionOp>()) return PartitionDefinition(p, node);
  if (node.As<DeltaRuleOp>() || node.As<GradientOp<DeltaRuleOp>>()) return PartitionDeltaRule(p, node);
  if (node.As<TakeOp>()) return PartitionTake(p, node);
  if (node.As<ScatterAddOp>()) return PartitionScatterAdd(p, node);
  if (node.As<CrossEntropyOp>()) return PartitionCrossEntropy(p, node);
  if (node.As<ScanOp>()) return PartitionScan(p, node);
  return Replicate(p, node);
}

}  // namespace weft::sharding
