#include "weft/inference/placed_model.h"

#include "weft/lora/adapted_model.h"
#include "weft/quant/packed_model.h"
#include "weft/sharding/mesh_config.h"
#include "weft/sharding/partition.h"

namespace weft {
namespace {

PageCoding CodingOf(const Config& c) {
  using enum PageCoding;
  if (!c.quantize_kvcache) return kPlain;
  Require<UsageError>(!c.kv_quant_axis.empty(), "quantize_kvcache needs a kv_quant_axis: dkv or heads_and_dkv");
  return c.kv_quant_dtype == "int8" ? kInt8 : c.kv_quant_dtype == "int4" ? kInt4 : kFp8;
}

// A step is one row of any length through all layers, so no mesh axis may cut those. An axis that is then idle is
// refused, unless the mesh is a trainer's.
Strategy ServingStrategy(Config config, const Backend& backend, bool shares_mesh) {
  config.device_count = backend.devices().count;
  const auto cuts_step = [](const AxisRule& rule) {
    return rule.logical.ends_with("batch") || rule.logical.ends_with("length") || rule.logical == kLayersAxis;
  };
  if (!shares_mesh) std::erase_if(config.logical_axis_rules, cuts_step);
  Strategy strategy(config);
  std::erase_if(strategy.rules, cuts_step);
  return strategy;
}

}  // namespace

struct PlacedModel::Traced {
  Variables variables;
  Tensor tokens, hidden;
  Tensor rows, logits;
  RankRange ranks;
};

PlacedModel::PlacedModel(Config config, std::shared_ptr<Backend> backend, DType cache_dtype, bool shares_mesh)
    : config_(std::move(config)),
      backend_(std::move(backend)),
      strategy_(ServingStrategy(config_, *backend_, shares_mesh)),
      format_{cache_dtype, CodingOf(config_), config_.kv_quant_axis == "dkv"} {}

PlacedModel::PlacedModel(const Config& config, const std::map<std::string, Buffer>& weights,
                         std::shared_ptr<Backend> backend)
    : PlacedModel(config, std::move(backend), ParseDType(config.dtype), /*shares_mesh=*/true) {
  for (const Weight& weight : WeightsInOrder()) buffers_.push_back(weights.at(weight.name));
}

PlacedModel::PlacedModel(Config config, NamedArrays weights, std::shared_ptr<Backend> backend, DType cache_dtype)
    : PlacedModel(std::move(config), std::move(backend), cache_dtype) {
  arrays_ = std::move(weights);
  for (const Weight& weight : WeightsInOrder()) {
    const Array& whole = arrays_.at(weight.name);
    const Sharding sharding = ShardingOf(weight.parameter.type());
    const Type type = ShardType(strategy_.mesh, weight.parameter.type(), sharding);
    std::vector<Array> shards;
    for (const int device : backend_->devices().local) {
      if (shards.emplace_back(whole).shape() == type.shape) continue;
      shards.back() = Array(type.dtype, type.shape);
      CopyOverlap(Whole(whole).local[0], PiecesOf(strategy_.mesh, device, shards.back(), sharding)[0]);
    }
    buffers_.push_back(backend_->Put(std::move(shards), Memory::kDevice));
  }
}

Weights PlacedModel::WeightsInOrder() const {
  Paging paging({}, format_, 1, 1);
  return TraceWhole(paging, 1).variables.weights;
}

Sharding PlacedModel::ShardingOf(const Type& type) const { return strategy_.Suggest(type); }

PlacedModel::Traced PlacedModel::TraceWhole(Paging& paging, int64_t logit_rows) const {
  Traced traced{.tokens = Parameter(paging.positions().type())};
  Variables& variables = traced.variables;
  traced.ranks = {Parameter(traced.tokens.type()), Parameter(traced.tokens.type())};
  Head head = TraceAdapted(config_, variables, Pass::OverPages(paging), traced.tokens, nullptr,
                           config_.lora_input_adapters_path.empty() ? RankRange() : traced.ranks);
  traced.rows = Parameter({head.hidden.dtype(), {1, logit_rows, head.hidden.size(2)}});
  const Tensor hidden = std::exchange(head.hidden, traced.rows);
  const Tensors results = UsePacked(arrays_, variables, {hidden, Logits(head)});
  traced.hidden = results[0];
  traced.logits = results[1];
  return traced;
}

std::map<Reach, int64_t> PlacedModel::PageBytes(int64_t page_size) const {
  Paging paging({.page_size = page_size}, format_, 1, 1);
  const Type pool = TraceWhole(paging, 1).variables.states.at(0).parameter.type();
  const int64_t parts = pool.count() / ShardType(strategy_.mesh, pool, ShardingOf(pool)).count();
  std::map<Reach, int64_t> bytes;
  for (const auto& [reach, kind] : paging.kinds()) bytes[reach] = kind.page_bytes / parts;
  return bytes;
}

StepGraph PlacedModel::Trace(const PageLayout& layout, int64_t tokens, int64_t sequences, int64_t logit_rows) const {
  Paging paging(layout, format_, tokens, sequences);
  const Traced traced = TraceWhole(paging, logit_rows);
  StepGraph graph{{{traced.tokens, paging.positions(), paging.previous(), paging.sequences()}, {traced.hidden}},
                  {{traced.rows}, {traced.logits}}};
  for (const auto& [reach, kind] : paging.kinds()) {
    graph.kinds.push_back(reach);
    graph.body.parameters.insert(graph.body.parameters.end(), {kind.table, kind.pages});
  }
  graph.body.parameters.insert(graph.body.parameters.end(), {traced.ranks.first, traced.ranks.end});
  Pins pins;
  for (const auto& [parameter, next] : traced.variables.states) {
    pins[parameter] = pins[next] = ShardingOf(parameter.type());
    graph.body.parameters.push_back(parameter);
    graph.body.results.push_back(next);
  }
  for (const Weight& weight : traced.variables.weights) {
    pins[weight.parameter] = ShardingOf(weight.parameter.type());
    graph.body.parameters.push_back(weight.parameter);
    graph.head.parameters.push_back(weight.parameter);
  }
  for (Function* function : {&graph.body, &graph.head}) *function = Partition(strategy_, *function, pins);
  return graph;
}

}  // namespace weft
