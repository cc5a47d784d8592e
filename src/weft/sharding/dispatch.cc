#include "weft/sharding/dispatch.h"

#include <algorithm>

#include "weft/graph/autodiff.h"
#include "weft/graph/is.h"
#include "weft/graph/ops/activation.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/scan.h"
#include "weft/sharding/trip.h"

namespace weft::sharding {
namespace {

// Of a node that reads rows [batch, length, k, features].
bool TreatsRowsApart(const Node& node) {
  if (const auto* op = node.As<ReduceOp>()) return op->axis == 3;
  if (const auto* op = node.As<SliceOp>()) return op->axis == 3;
  if (const auto* op = node.As<ConcatOp>()) return op->axis == 3;
  if (const auto* op = node.As<BroadcastOp>()) {
    return std::equal(op->shape.begin(), op->shape.end() - 1, node.inputs[0].shape().begin());
  }
  return Is<ElementwiseOp, SigmoidUnitOp, GradientOp<SigmoidUnitOp>>(node);
}

bool GoTogether(const Node& a, const Node& b) {
  return a.inputs.back() == b.inputs.back() && a.As<RemoteOp>()->group == b.As<RemoteOp>()->group;
}

// A trip grows until a remote op has other choices, or needs what is made at home from the trip's results.
std::vector<Trip> PlanTrips(const Tensors& nodes, const Tensors& results) {
  std::vector<Trip> trips;
  std::map<Tensor, size_t> trip_of;  // By the node's first output.
  std::set<Tensor> rows, later;      // Of the last trip: its nodes that give rows, and those that wait for its end.
  for (const Tensor& first : nodes) {
    const Node& node = first.node();
    const auto reads = [&](const std::set<Tensor>& some) {
      return std::ranges::any_of(node.inputs, [&](const Tensor& input) { return some.contains(input.Sibling(0)); });
    };
    const bool remote = Is<RemoteOp>(node);
    if (remote && (trips.empty() || reads(later) || !GoTogether(node, trips.back().members[0].node()))) {
      trips.emplace_back();
      rows.clear();
      later.clear();
    }
    if (remote || (reads(rows) && !reads(later) && TreatsRowsApart(node))) {
      trips.back().members.push_back(first);
      trip_of[first] = trips.size() - 1;
      (first.rank() == 4 ? rows : later).insert(first);
    } else if (reads(rows) || reads(later)) {
      later.insert(first);
    }
  }

  std::set<Tensor> returning(results.begin(), results.end());
  const auto find = [&](const Tensor& x) { return trip_of.find(x.Sibling(0)); };
  for (const Tensor& first : nodes) {
    for (const Tensor& input : first.node().inputs) {
      if (find(input) == trip_of.end()) continue;
      if (find(first) == trip_of.end() || find(first)->second != find(input)->second) returning.insert(input);
    }
  }
  for (const Tensor& value : returning) {
    if (find(value) != trip_of.end()) trips[find(value)->second].results.push_back(value);
  }
  return trips;
}

bool HasRemoteOps(const Function& function) {
  return std::ranges::any_of(SortNodes(function.results), [](const Tensor& first) {
    const auto* scan = first.node().As<ScanOp>();
    return scan != nullptr ? HasRemoteOps(scan->body) : Is<RemoteOp>(first.node());
  });
}

// Traces a function again in its own order, except that a trip starts at its leader, after all that it needs.
class Dispatcher {
 public:
  Function Run(const Function& function) {
    const Tensors nodes = SortNodes(function.results);
    const std::vector<Trip> trips = PlanTrips(nodes, function.results);
    for (const Trip& trip : trips) members_.insert(trip.members.begin(), trip.members.end());
    auto next = trips.begin();
    for (const Tensor& first : nodes) {
      if (next != trips.end() && first == next->members[0]) Start(*next++);
      TraceAtHome(first);
    }
    Function traced{function.parameters, {}};
    for (const Tensor& result : function.results) traced.results.push_back(known_.at(result));
    return traced;
  }

 private:
  void Start(const Trip& trip) {
    for (const Tensor& first : SortNodes(trip.members, [&](const Tensor& x) { return known_.contains(x); })) {
      TraceAtHome(first);
    }
    const Tensors results = Travel(trip, known_);
    for (size_t i = 0; i < results.size(); ++i) known_[trip.results[i]] = results[i];
  }

  void TraceAtHome(const Tensor& first) {
    if (members_.contains(first) || known_.contains(first)) return;
    const Node& node = first.node();
    Tensors inputs;
    for (const Tensor& input : node.inputs) inputs.push_back(known_.at(input));
    Tensors outputs{first};
    if (const auto* scan = node.As<ScanOp>()) {
      outputs = scan->WithBody(Dispatch(scan->body), inputs);
    } else if (!Is<ParameterOp>(node)) {
      outputs = Rebuild(node, inputs);
    }
    for (int i = 0; i < std::ssize(outputs); ++i) known_[first.Sibling(i)] = outputs[i];
  }

  std::set<Tensor> members_;
  TensorMap known_;
};

}  // namespace

Function Dispatch(const Function& function) { return HasRemoteOps(function) ? Dispatcher().Run(function) : function; }

}  // namespace weft::sharding
