#include "weft/graph/ops/source.h"
#include "weft/sharding/partitioner.h"

namespace weft::sharding {
namespace {

Sharding WithoutSteps(Sharding sharding) {
  sharding.dims.erase(sharding.dims.begin());
  return sharding;
}

Sharding WithSteps(Sharding sharding) {
  sharding.dims.emplace(sharding.dims.begin());
  return sharding;
}

}  // namespace

// The body is partitioned once for all steps, so FSDP gathers one layer's weights at a time.
Shards PartitionScan(Partitioner& outer, const Node& node) {
  const ScanOp& op = *node.As<ScanOp>();
  std::vector<Sharding> shardings;  // Of the body's parameters.
  const auto is_stack = [&](int i) { return i >= op.carries && i < op.carries + op.stacks; };
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    const Sharding& now = outer.ShardingOf(node.inputs[i]);
    if (is_stack(i) && !now.dims[0].axes.empty()) return PartitionPipeline(outer, node, now.dims[0]);
    shardings.push_back(is_stack(i) ? WithoutSteps(now) : i < op.carries ? outer.Settled(node.types[i], now) : now);
  }

  // A sum that starts from zeros takes the sharding of its terms, which only a first trace shows.
  for (bool first = true;; first = false) {
    Function body;
    Shards arguments;
    for (size_t i = 0; i < shardings.size(); ++i) {
      const Tensor& whole = op.body.parameters[i];
      body.parameters.push_back(
          Parameter(ShardType(outer.strategy().mesh, whole.type(), shardings[i]), whole.node().layer));
      arguments.push_back({body.parameters.back(), shardings[i]});
    }
    Seat place =
        outer.place();  // In a pipeline the body may need its microbatch, which is a value of the graph outside.
    if (place.microbatch) place.microbatch = body.parameters.emplace_back(Parameter(place.microbatch.type()));
    Partitioner inner(place);
    inner.Run(op.body, arguments);

    bool changed = false;
    Shards outputs;
    for (int i = 0; i < std::ssize(op.body.results); ++i) {
      const Tensor& result = op.body.results[i];
      Sharding sharding = inner.Settled(result.type(), inner.ShardingOf(result));
      if (i < op.carries) {
        if (first && IsFullOf(node.inputs[i], 0)) changed |= std::exchange(shardings[i], sharding) != sharding;
        sharding = shardings[i];
      }
      body.results.push_back(inner.Local(result, sharding));
      outputs.push_back({{}, i < op.carries ? sharding : WithSteps(sharding)});
    }
    if (changed) continue;

    Tensors inputs;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      inputs.push_back(outer.Local(node.inputs[i], is_stack(i) ? WithSteps(shardings[i]) : shardings[i]));
    }
    if (place.microbatch) inputs.push_back(outer.place().microbatch);
    const Tensors locals = op.WithBody(std::move(body), inputs);
    for (size_t i = 0; i < locals.size(); ++i) outputs[i].local = locals[i];
    return outputs;
  }
}

}  // namespace weft::sharding
