// A scan whose steps lie on different devices is a pipeline. Its gradient is such a scan too, so the backward pipeline
// needs no code of its own.

#include <algorithm>

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/source.h"
#include "weft/sharding/mesh_config.h"
#include "weft/sharding/partitioner.h"

namespace weft::sharding {
namespace {

// What a stage does at one tick: int32 scalars. Microbatches enter in groups of one a stage, and a group makes all its
// laps before the next one enters (arXiv:2104.04473). So what a stage needs is always what it has just been sent.
struct Work {
  Tensor busy;  // An idle stage computes on whatever it has, and keeps nothing.
  Tensor microbatch;
  Tensor cycle;  // Which of the stage's blocks of layers.
  Tensor enters, leaves;
};

Work WorkAt(const Tensor& tick, const Tensor& stage, double stages, double laps, double microbatches, bool reverse) {
  const Tensor place = reverse ? stages - 1 - stage : stage;
  const Tensor item = Min(Max(tick - place, 0), laps * microbatches - 1);
  const Tensor lap = Remainder(item / stages, laps);
  const Tensor busy = Equal(item, tick - place);
  return {.busy = busy,
          .microbatch = item / (stages * laps) * stages + Remainder(item, stages),
          .cycle = reverse ? laps - 1 - lap : lap,
          .enters = Equal(place + lap, 0),
          .leaves = busy * Equal(place + lap, stages - 1 + laps - 1)};
}

Strategy WithMicrobatches(Strategy strategy) {
  // Outermost, so that the real axes keep their strides.
  strategy.mesh.axes.insert(strategy.mesh.axes.begin(), {kMicrobatchAxis, static_cast<int>(strategy.microbatches), 1});
  strategy.deferred.emplace_back(kMicrobatchAxis);
  const auto rows = std::ranges::find(strategy.rules, "activation_batch", &AxisRule::logical);
  (rows != strategy.rules.end() ? *rows : strategy.rules.emplace_back("activation_batch"))
      .physical.emplace_back(kMicrobatchAxis);
  return strategy;
}

Sharding WithoutMicrobatches(Sharding sharding) {
  for (Split& split : sharding.dims) std::erase(split.axes, kMicrobatchAxis);
  std::erase(sharding.partial, kMicrobatchAxis);
  return sharding;
}

class Pipeline {
 public:
  Pipeline(Partitioner& outer, const Node& node, const Split& layers)
      : outer_(outer),
        node_(node),
        op_(*node.As<ScanOp>()),
        layers_(layers),
        stages_(outer.place().GroupOf(layers.axes)),
        strategy_(WithMicrobatches(outer.strategy())),
        block_(op_.length / (stages_.size() * layers.cycles)) {
    Require<DoesNotDivide>(strategy_.microbatches % stages_.size() == 0,
                           "num_pipeline_microbatches is {}, and must be a multiple of the {} stages",
                           strategy_.microbatches, stages_.size());
    Require<DoesNotDivide>(strategy_.repeats == -1 || strategy_.repeats == layers.cycles,
                           "num_pipeline_repeats is {}, but {} layers on {} stages with "
                           "num_layers_per_pipeline_stage={} go around {} times",
                           strategy_.repeats, op_.length, stages_.size(), block_, layers.cycles);
    for (int i = 0; i < std::ssize(node.inputs); ++i) Admit(i);
  }

  Shards Run() {
    const int64_t count = strategy_.microbatches * layers_.cycles + stages_.size() - 1;
    ScanBuilder ticks(count, {}, false, "pipeline tick");
    work_ = WorkAt(ticks.Slice(Iota({count}, 0)), IndexIn(stages_), stages_.size(), static_cast<double>(layers_.cycles),
                   static_cast<double>(strategy_.microbatches), op_.reverse);
    Shards arguments = inputs_;
    for (int i = 0; i < op_.carries + op_.stacks; ++i) {
      const Tensor part = Part(inputs_[i], i >= op_.carries);
      arguments[i].local = i < op_.carries ? Select(work_.enters, part, ticks.Carry(Full(part.type(), 0))) : part;
    }
    Shards outputs = RunBlock(std::move(arguments));

    Tensors next;
    for (int i = 0; i < op_.carries; ++i) next.push_back(Shift(outputs[i].local, stages_, op_.reverse ? -1 : 1));
    for (int i = 0; i < std::ssize(outputs); ++i) {
      const Sharding whole = WithoutMicrobatches(outputs[i].sharding);
      const Tensor all = ticks.Carry(Full(ShardType(strategy_.mesh, node_.types[i], whole), 0));
      next.push_back(Keep(all, outputs[i], i >= op_.carries));
      outputs[i].sharding = whole;
    }
    const Tensors last = ticks.Finish(next);
    for (int i = 0; i < std::ssize(outputs); ++i) outputs[i].local = last[op_.carries + i];
    for (int i = 0; i < op_.carries; ++i) {  // Only the last stage has kept anything.
      outputs[i].local = AllReduce(outputs[i].local, stages_);
    }
    return outputs;
  }

 private:
  // Takes an input for all microbatches, with the sharding that one microbatch's part of it has.
  void Admit(int i) {
    const Tensor& input = node_.inputs[i];
    const bool stacked = i >= op_.carries && i < op_.carries + op_.stacks;
    Sharding sharding{outer_.ShardingOf(input).dims};
    if (i < op_.carries) {
      sharding = strategy_.Demand(node_.types[i], "the batch in the pipeline");
      Require(sharding.Cuts(kMicrobatchAxis), "layers that share a weight cannot be pipelined");
    } else if (stacked && input.node().As<ScanOp>() && input.rank() > 1 && input.size(1) == node_.inputs[0].size(0)) {
      // The forward pipeline kept it, with its rows first.
      const Split& rows = inputs_[0].sharding.dims[0];
      for (Split& split : sharding.dims) {
        if (std::ranges::find_first_of(split.axes, rows.axes) != split.axes.end()) split = {};
      }
      sharding.dims[1] = rows;
    }
    for (Split& split : sharding.dims) {
      if (std::ranges::find_first_of(split.axes, layers_.axes) != split.axes.end()) split = {};
    }
    if (stacked) sharding.dims[0] = layers_;
    inputs_.push_back({outer_.Local(input, WithoutMicrobatches(sharding)), sharding});
  }

  // The corner and the shape of this tick's part of a value that holds all ticks'.
  std::pair<Tensors, Shape> Box(const Tensor& all, const Sharding& sharding, bool stacked) const {
    Tensors starts(all.rank());
    Shape shape = all.shape();
    for (int d = 0; d < all.rank(); ++d) {
      const bool is_layers = stacked && d == 0;
      if (!is_layers && !Has(sharding.dims[d].axes, kMicrobatchAxis)) continue;
      shape[d] /= is_layers ? layers_.cycles : strategy_.microbatches;
      starts[d] = (is_layers ? work_.cycle : work_.microbatch) * static_cast<double>(shape[d]);
    }
    return {starts, shape};
  }

  Tensor Part(const Shard& all, bool stacked) const {
    const auto [starts, shape] = Box(all.local, all.sharding, stacked);
    return DynamicSlice(all.local, starts, shape);
  }

  Tensor Keep(const Tensor& all, const Shard& part, bool stacked) const {
    const Tensor old = Part({all, part.sharding}, stacked);
    const Tensor fresh = Has(part.sharding.partial, kMicrobatchAxis) ? old + part.local : part.local;
    return UpdateSlice(all, Select(stacked ? work_.busy : work_.leaves, fresh, old),
                       Box(all, part.sharding, stacked).first);
  }

  // One microbatch through one block of layers.
  Shards RunBlock(Shards arguments) const {
    ScanBuilder scan(block_, {}, op_.reverse, op_.name + " of the stage");
    for (int i = 0; i < op_.carries + op_.stacks; ++i) {
      auto& [local, sharding] = arguments[i];
      local = i < op_.carries ? scan.Carry(local) : scan.Slice(local);
      if (i >= op_.carries) sharding.dims.erase(sharding.dims.begin());
    }
    Partitioner inner({strategy_, work_.microbatch});
    inner.Run(op_.body, arguments);

    Shards outputs;
    Tensors carries;
    Tensors results;
    for (int i = 0; i < std::ssize(op_.body.results); ++i) {
      const Tensor& result = op_.body.results[i];
      Shard& output = outputs.emplace_back(
          i < op_.carries ? Shard{inner.Local(result, arguments[i].sharding), arguments[i].sharding}
                          : inner.Settle(result));
      (i < op_.carries ? carries : results).push_back(output.local);
      if (i >= op_.carries) output.sharding.dims.insert(output.sharding.dims.begin(), layers_);
    }
    const Tensors locals = scan.Finish(carries, results);
    for (size_t i = 0; i < locals.size(); ++i) outputs[i].local = locals[i];
    return outputs;
  }

  Partitioner& outer_;
  const Node& node_;
  const ScanOp& op_;
  Split layers_;
  Group stages_;
  Strategy strategy_;
  int64_t block_;  // Layers that a stage runs in one tick.
  Shards inputs_;
  Work work_;
};

}  // namespace

Shards PartitionPipeline(Partitioner& partitioner, const Node& node, const Split& layers) {
  return Pipeline(partitioner, node, layers).Run();
}

}  // namespace weft::sharding
