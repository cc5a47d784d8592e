#include "weft/plan/cost.h"

#include <algorithm>

#include "weft/graph/autodiff.h"
#include "weft/graph/is.h"
#include "weft/graph/ops/attention.h"
#include "weft/graph/ops/cross_entropy.h"
#include "weft/graph/ops/delta_rule.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/narrow.h"
#include "weft/graph/ops/routed.h"
#include "weft/graph/rewrite.h"
#include "weft/graph/scan.h"
#include "weft/sharding/dispatch.h"

namespace weft {
namespace {

double Real(int64_t n) { return static_cast<double>(n); }
double Bytes(const Type& type) { return Real(type.bytes()); }

double ProductFlops(const Node& node, double attended) {
  const Tensors& in = node.inputs;
  if (const EinsumOp* op = EinsumOf(node)) {
    double flops = 2 * Real(node.types[0].count());
    for (int d = 0; d < in[0].rank(); ++d) flops *= op->out.find(op->left[d]) == op->out.npos ? Real(in[0].size(d)) : 1;
    return flops;
  }
  if (IsRouted(node)) return 2 * Real(in[2].count()) * Real(in[0].size(3)) * Real(node.types[0].shape.back());
  if (const auto* op = node.As<CrossEntropyOp>()) {
    return op->FlopsPerEntry() * Real(in[2].count()) * Real(in[1].count());
  }
  if (Is<DeltaRuleOp, GradientOp<DeltaRuleOp>>(node)) {  // Four products with each state, which a gradient makes again.
    return (Is<DeltaRuleOp>(node) ? 8 : 32) * Real(in[2].count()) * Real(in[0].size(3));
  }
  const int products = Is<AttentionOp>(node) ? 2 : Is<GradientOp<AttentionOp>>(node) ? 5 : 0;
  if (products == 0) return 0;
  const double features = Real(in[0].count()) * (1 + Real(in[2].size(3)) / Real(in[0].size(3)));  // Keys' and values'.
  return products * attended * features * Real(in[1].size(1));
}

// Views move nothing, and an elementwise op is fused with those that make its inputs.
double BytesMoved(const Node& node) {
  if (node.inputs.empty() || Is<AnnotateOp, ReshapeOp, BroadcastOp, SliceOp, DynamicSliceOp>(node)) return 0;
  if (Is<ElementwiseOp, TakeOp>(node)) return Bytes(node.types[0]);
  if (Is<UpdateSliceOp>(node)) return Bytes(node.inputs[1].type());
  double bytes = 0;
  for (const Tensor& input : node.inputs) bytes += Bytes(input.type());
  for (const Type& output : node.types) bytes += Bytes(output);
  return bytes;
}

// These axes carry weights and gradients, which a layer can send while its neighbour computes. So can a ring.
bool CanHide(const CollectiveOp& op) {
  const bool carries_rows = op.kind == Collective::kAllToAll || op.kind == Collective::kAllMax;
  return op.kind == Collective::kShift || std::ranges::any_of(op.group.digits, [&](const Group::Digit& digit) {
           return digit.axis == "data" || digit.axis.starts_with("fsdp") || (digit.axis == "expert" && !carries_rows);
         });
}

}  // namespace

void Cost::Add(const Function& function, double times, double filled) {
  for (const Tensor& first : SortNodes(function.results)) {
    const Node& node = first.node();
    if (const auto* scan = node.As<ScanOp>()) {
      const bool rounds = scan->ends_early && scan->stacks == 0;  // To the experts. A balanced load takes one.
      Add(scan->body, times * Real(rounds ? 1 : scan->length), rounds ? 1 / sharding::kRoundRoom : 1);
    } else if (const auto* collective = node.As<CollectiveOp>()) {
      Add(*collective, std::max(Bytes(node.inputs[0].type()), Bytes(node.types[0])), times);
    } else {
      const double flops = filled * ProductFlops(node, attended_);
      flops_ += times * flops;
      compute_seconds_ += times * std::max(flops / chip_.flops, BytesMoved(node) / chip_.memory_bandwidth);
    }
  }
}

// A ring of n sends (n - 1) / n of the value, and twice that to sum it everywhere. The ring inside a slice goes first,
// which leaves each device only its part to send across slices.
void Cost::Add(const CollectiveOp& op, double bytes, double times) {
  double inside = 1;
  double across = 1;
  for (const Group::Digit& digit : op.group.digits) (digit.across_slices ? across : inside) *= digit.size;
  const double passes = op.kind == Collective::kAllReduce || op.kind == Collective::kAllMax ? 2 : 1;
  double ici = passes * bytes * (inside - 1) / inside;
  double dcn = passes * bytes * (across - 1) / across / (op.kind == Collective::kAllToAll ? 1 : inside);
  if (op.kind == Collective::kShift) {
    ici = across > 1 ? 0 : bytes;
    dcn = bytes - ici;
  }
  const double seconds = times * (ici / chip_.ici_bandwidth + dcn / chip_.dcn_bandwidth);
  (CanHide(op) ? hidden_seconds_ : exposed_seconds_) += seconds;
  Traffic& traffic = traffic_[{std::string(op.Name()), op.group.Name()}];
  traffic = {traffic.calls + times, traffic.bytes + times * (ici + dcn), traffic.seconds + seconds};
}

double Cost::seconds() const { return std::max(compute_seconds_, hidden_seconds_) + exposed_seconds_; }

}  // namespace weft
