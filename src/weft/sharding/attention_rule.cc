// Context parallelism. A device keeps its own queries, and either gathers all keys or sees them pass around a ring
// (arXiv:2310.01889).

#include "weft/graph/autodiff.h"
#include "weft/graph/ops/attention.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/source.h"
#include "weft/sharding/partitioner.h"

namespace weft::sharding {
namespace {

// A scan whose step i has the keys and values of the device i places before this one.
class Ring {
 public:
  Ring(const Seat& place, const Split& split, const Tensors& in) : Ring(place, split, in, place.GroupOf(split.axes)) {}

  // The first five inputs of the op, for this step's keys.
  const Tensors& inputs() const { return inputs_; }
  Tensor Carry(const Type& type, double value) { return scan_.Carry(Full(type.As(kF32), value)); }
  Tensor Pass(const Tensor& x) const { return Shift(x, group_, 1); }

  // The last values of the carries.
  Tensors Finish(Tensors next) const {
    next.insert(next.begin(), passed_.begin(), passed_.end());
    const Tensors last = scan_.Finish(next);
    return {last.begin() + 2, last.end()};
  }

 private:
  Ring(const Seat& place, const Split& split, const Tensors& in, const Group& group)
      : group_(group), scan_(group.size()) {
    const int size = group.size();
    const Tensor owner = Remainder(place.Index(split.axes) + size - scan_.Slice(Iota({size}, 0)), size);
    const auto block = static_cast<double>(in[1].size(1)) / static_cast<double>(split.cycles);
    // How many of the owner's keys lie before a bound. Its keys are in order, so a range stays a range.
    const auto count_before = [&](const Tensor& bound) {
      return bound / (block * size) * block + Min(Max(Remainder(bound, block * size) - owner * block, 0), block);
    };
    inputs_ = {in[0], scan_.Carry(in[1]), scan_.Carry(in[2]), count_before(in[3]), count_before(in[4])};
    passed_ = {Pass(inputs_[1]), Pass(inputs_[2])};
  }

  Group group_;
  ScanBuilder scan_;
  Tensors inputs_, passed_;
};

Tensors RingAttention(Ring ring, const AttentionOp& op) {
  const Tensors& in = ring.inputs();
  const Tensors part = Apply(std::make_shared<AttentionOp>(op), in);
  const Tensor context = ring.Carry(part[0].type(), 0);
  const Tensor log_sum = ring.Carry(part[1].type(), AttentionOp::kMasked);
  const Tensor added = Select(ExpandDims(Less(in[3], in[4]), 2), part[1], AttentionOp::kMasked);
  const Tensor top = Max(log_sum, added);
  const Tensor total = top + Ln(Exp(log_sum - top) + Exp(added - top));
  const auto share = [&](const Tensor& term) { return ExpandDims(Exp(term - total), 3); };
  const Tensors last = ring.Finish({context * share(log_sum) + Cast(part[0], kF32) * share(added), total});
  return {Cast(last[0], in[0].dtype()), last[1]};
}

// The gradients of keys and values travel with them, and are home after a full turn.
Tensors RingAttentionGradient(Ring ring, const AttentionOp& op, const Tensors& cotangent_and_outputs) {
  Tensors sums;
  for (const Tensor& term : ApplyGradient(op, ring.inputs(), cotangent_and_outputs)) {
    sums.push_back(ring.Carry(term.type(), 0) + Cast(term, kF32));
  }
  Tensors gradients = ring.Finish({sums[0], ring.Pass(sums[1]), ring.Pass(sums[2])});
  for (Tensor& gradient : gradients) gradient = Cast(gradient, ring.inputs()[0].dtype());
  return gradients;
}

}  // namespace

Shards PartitionAttention(Partitioner& p, const Node& node) {
  const auto* gradient = node.As<GradientOp<AttentionOp>>();
  AttentionOp op = gradient != nullptr ? gradient->forward : *node.As<AttentionOp>();
  const bool chooses = op.options.block > 0;  // Blocks are numbered over the whole row, so all keys are gathered.
  const bool ring = p.strategy().ring && !chooses && node.inputs[0].size(1) == node.inputs[1].size(1);
  const std::string_view keys = ring ? "bth_" : "b_h_";
  const std::string_view chosen = !chooses ? "" : (node.inputs.back().size(2) == 1 ? ",bt__" : ",bth_");
  Signature signature(p, node,
                      gradient != nullptr ? fmt::format("bth_,{0},{0},bt,bt,bth_,bth_,bth{1}->bth_,{0}", keys, chosen)
                                          : fmt::format("bth_,{0},{0},bt,bt{1}->bth_,bth", keys, chosen));
  signature.FollowInputs();
  const Split tokens = signature.SplitOf('t');
  if (tokens.axes.empty()) return signature.Apply();

  op.options.causal = false;  // A query's index is no longer its place in the row.
  op.options.window = 0;
  const Tensors in = signature.LocalInputs();
  if (gradient == nullptr) {
    return signature.Outputs(ring ? RingAttention({p.place(), tokens, in}, op)
                                  : Apply(std::make_shared<AttentionOp>(op), in));
  }
  return signature.Outputs(ring ? RingAttentionGradient({p.place(), tokens, in}, op, {in.begin() + 5, in.end()})
                                : Apply(std::make_shared<GradientOp<AttentionOp>>(op), in));
}

}  // namespace weft::sharding
