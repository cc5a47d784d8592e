#include "weft/sharding/partitioner.h"

#include <algorithm>

#include "weft/graph/ops/einsum.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/source.h"
#include "weft/graph/rewrite.h"
#include "weft/sharding/dispatch.h"

namespace weft {
namespace sharding {
namespace {

// This device's part of each element's index along `axis`.
Tensor LocalIota(const Seat& place, const Type& local, int axis, const Split& split) {
  Tensor index = Iota(local.shape, axis);
  if (split.axes.empty()) return index;
  const auto block = static_cast<double>(local.shape[axis]) / static_cast<double>(split.cycles);
  return index + (index / block * (place.Size(split.axes) - 1) + place.Index(split.axes)) * block;
}

// Only activations count: the terms of a weight's gradient are far apart, and the first would wait whole.
std::set<Tensor> FindTerms(const Tensors& nodes) {
  std::set<Tensor> products;  // And sums of them.
  std::set<Tensor> terms;
  for (const Tensor& value : nodes) {
    const Node& node = value.node();
    const auto* elementwise = node.As<ElementwiseOp>();
    const bool adds = elementwise != nullptr && elementwise->math == Math::kAdd;
    const bool of_products = std::ranges::all_of(node.inputs, [&](const Tensor& x) { return products.contains(x); });
    if (node.As<EinsumOp>() || ((adds || node.As<AnnotateOp>()) && of_products)) products.insert(value);
    if (!adds || !of_products || value.type().axis(0) != "activation_batch") continue;
    for (Tensor term : node.inputs) {
      while (terms.insert(term).second && term.node().As<AnnotateOp>()) term = term.node().inputs[0];
    }
  }
  return terms;
}

}  // namespace

void Partitioner::Run(const Function& function, const Shards& arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) shards_[function.parameters[i]] = arguments[i];
  const Tensors nodes = SortNodes(function.results);
  terms_ = FindTerms(nodes);
  for (const Tensor& first : nodes) {
    const Node& node = first.node();
    if (node.As<ParameterOp>() != nullptr) continue;
    const Shards outputs = PartitionOp(*this, node);
    for (int i = 0; i < std::ssize(outputs); ++i) Record(first.Sibling(i), outputs[i]);
  }
}

// A partial sum is as large as the whole, so it is scattered at once. But a sum over several axes is one op an axis.
void Partitioner::Record(const Tensor& value, Shard shard) {
  const bool settles =
      !shard.sharding.partial.empty() && !value.type().axes.empty() && !value.node().As<ReduceOp>() && !IsTerm(value);
  shards_[value] = std::move(shard);
  if (const auto pin = pins_.find(value); pin != pins_.end()) {
    shards_[value] = {Local(value, pin->second), pin->second};
  } else if (settles) {
    shards_[value] = Settle(value);
  }
}

Tensor Partitioner::Local(const Tensor& value, const Sharding& sharding) {
  const Shard& shard = shards_.at(value);
  if (shard.sharding == sharding) return shard.local;
  Tensor& local = resharded_[{value, sharding}];
  if (local) return local;

  // What is made from little or nothing is made again, and never exists whole.
  const Node& node = value.node();
  const Type type = ShardType(strategy().mesh, value.type(), sharding);
  if (const auto* full = node.As<FullOp>(); full != nullptr && (sharding.partial.empty() || full->value == 0)) {
    return local = Full(type, full->value);
  }
  if (const auto* iota = node.As<IotaOp>(); iota != nullptr && sharding.partial.empty()) {
    return local = LocalIota(place_, type, iota->axis, sharding.dims[iota->axis]);
  }
  if (node.As<BroadcastOp>() != nullptr) {
    Sharding narrow = sharding;
    for (int d = 0; d < type.rank(); ++d) {
      if (node.inputs[0].size(d) == 1) narrow.dims[d] = {};
    }
    return local = Broadcast(Local(node.inputs[0], narrow), type.shape);
  }
  return local = Reshard(place_, shard, sharding);
}

Sharding Partitioner::Settled(const Type& type, const Sharding& now) const {
  Sharding settled = type.axes.empty() ? Sharding{now.dims} : strategy().Suggest(type);
  for (const std::string& axis : now.partial) {
    if (Has(strategy().deferred, axis) && !settled.Cuts(axis)) settled.partial.push_back(axis);
  }
  return settled;
}

Shard Partitioner::Settle(const Tensor& value) {
  const Sharding settled = Settled(value.type(), ShardingOf(value));
  return {Local(value, settled), settled};
}

}  // namespace sharding

Function Partition(const Strategy& strategy, const Function& function, const Pins& pins) {
  if (strategy.mesh.devices() == 1) return function;
  const auto pinned = [&](const Tensor& value) {
    return pins.contains(value) ? pins.at(value) : Sharding::Replicated(value.rank());
  };
  Function local;
  sharding::Shards arguments;
  for (const Tensor& whole : function.parameters) {
    local.parameters.push_back(Parameter(ShardType(strategy.mesh, whole.type(), pinned(whole)), whole.node().layer));
    arguments.push_back({local.parameters.back(), pinned(whole)});
  }
  sharding::Partitioner partitioner({strategy}, pins);
  partitioner.Run(function, arguments);
  for (const Tensor& result : function.results) local.results.push_back(partitioner.Local(result, pinned(result)));
  return sharding::Dispatch(local);
}

}  // namespace weft
