#include "weft/inference/placed_model.h"

#include <xxhash.h>

#include "weft/config/keys.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/source.h"
#include "weft/lora/adapted_model.h"
#include "weft/models/encoders/encode.h"
#include "weft/quant/packed_model.h"
#include "weft/sharding/mesh_config.h"
#include "weft/sharding/partition.h"

namespace weft {
namespace {

bool HasEncoder(const Config& c) { return Has(c, Sense::kVision) || Has(c, Sense::kAudio); }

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
  Media media;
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
  for (const auto& weight : weights) {
    if (IsOfEncoder(weight.first)) encoder_buffers_.insert(weight);
  }
}

PlacedModel::PlacedModel(Config config, NamedArrays weights, std::shared_ptr<Backend> backend, DType cache_dtype)
    : PlacedModel(std::move(config), std::move(backend), cache_dtype) {
  arrays_ = std::move(weights);
  for (const Weight& weight : WeightsInOrder()) buffers_.push_back(Place(weight));
  if (!HasEncoder(config_)) return;
  for (const Weight& weight : AdaptedWeights(config_)) {
    if (IsOfEncoder(weight.name)) encoder_buffers_[weight.name] = Place(weight);
  }
}

Buffer PlacedModel::Place(const Weight& weight) const {
  const Array& whole = arrays_.at(weight.name);
  const Sharding sharding = ShardingOf(weight.parameter.type());
  const Type type = ShardType(strategy_.mesh, weight.parameter.type(), sharding);
  std::vector<Array> shards;
  for (const int device : backend_->devices().local) {
    if (shards.emplace_back(whole).shape() == type.shape) continue;
    shards.back() = Array(type.dtype, type.shape);
    CopyOverlap(Whole(whole).local[0], PiecesOf(strategy_.mesh, device, shards.back(), sharding)[0]);
  }
  return backend_->Put(std::move(shards), Memory::kDevice);
}

Weights PlacedModel::WeightsInOrder() const {
  Paging paging({}, format_, 1, 1);
  return TraceWhole(paging, 1).variables.weights;
}

Sharding PlacedModel::ShardingOf(const Type& type) const { return strategy_.Suggest(type); }

PlacedModel::Traced PlacedModel::TraceWhole(Paging& paging, int64_t logit_rows, bool features) const {
  Traced traced{.tokens = Parameter(paging.positions().type())};
  Variables& variables = traced.variables;
  traced.ranks = {Parameter(traced.tokens.type()), Parameter(traced.tokens.type())};
  const int64_t count = traced.tokens.size(1);
  if (HasEncoder(config_)) traced.media.marks = Parameter({kF32, {1, count, mark::kCount}});
  if (features) {
    traced.media.features = Parameter({ParseDType(config_.dtype), {1, count, SlotDepth(config_), config_.emb_dim}});
  }
  Pass pass = Pass::OverPages(paging);
  pass.media = traced.media;
  Head head = TraceAdapted(config_, variables, pass, traced.tokens, nullptr,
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

StepGraph PlacedModel::Trace(const PageLayout& layout, int64_t tokens, int64_t sequences, int64_t logit_rows,
                             bool features) const {
  Paging paging(layout, format_, tokens, sequences);
  const Traced traced = TraceWhole(paging, logit_rows, features);
  StepGraph graph{{{traced.tokens, paging.positions(), paging.previous(), paging.sequences()}, {traced.hidden}},
                  {{traced.rows}, {traced.logits}}};
  for (const auto& [reach, kind] : paging.kinds()) {
    graph.kinds.push_back(reach);
    graph.body.parameters.insert(graph.body.parameters.end(), {kind.table, kind.pages});
  }
  graph.body.parameters.insert(graph.body.parameters.end(), {traced.ranks.first, traced.ranks.end});
  for (const Tensor& input : {traced.media.marks, traced.media.features}) {
    if (input) graph.body.parameters.push_back(input);
  }
  graph.pools = paging.pools();
  Pins pins;
  for (const auto& [parameter, next] : traced.variables.states) {
    pins[parameter] = pins[next] = ShardingOf(parameter.type());
    graph.whole_pools.push_back(parameter.type());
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

BoundGraph PlacedModel::TraceEncoding(Sense sense, int64_t pieces) const {
  const EncoderInput input{Parameter({kF32, {1, pieces, PieceShapeOf(config_, sense).features}}),
                           Parameter({kI32, {1, pieces, place::kCount}})};
  Variables variables{.weight_dtype = ParseDType(config_.weight_dtype)};
  BoundGraph graph{{{input.values, input.places}, {TraceEncoder(config_, variables, sense, input)}}};
  Pins pins;
  for (const Weight& weight : variables.weights) {
    pins[weight.parameter] = ShardingOf(weight.parameter.type());
    graph.function.parameters.push_back(weight.parameter);
    graph.weights.push_back(encoder_buffers_.at(weight.name));
  }
  try {
    graph.function = Partition(strategy_, graph.function, pins);
  } catch (const DoesNotDivide&) {  // A mesh is chosen for the text model. Each device then does all of this.
    Strategy whole = strategy_;
    whole.rules.clear();
    graph.function = Partition(whole, graph.function, pins);
  }
  return graph;
}

PageGraph PlacedModel::TracePage(const Type& whole, int64_t pages) const {
  const Tensor number = Parameter({kI32});
  const Tensor pool = Parameter(whole);
  const auto rows_of = [&](const Tensor& all) {
    const int64_t each = all.size(0) / pages;
    return number * static_cast<double>(each) + Iota({each}, 0);
  };
  Type type{whole.dtype, whole.shape};
  type.shape[0] /= pages;
  const Tensor page = Parameter(type);
  const Tensor written = Put(pool, {0}, ExpandDims(rows_of(pool), 1), page);

  // As a matrix whose columns start at the heads, the pool stays cut as it is.
  const auto heads = std::ranges::find_if_not(whole.axes, &std::string_view::empty) - whole.axes.begin();
  const int64_t rows = Count(std::span(whole.shape).first(std::max<int64_t>(heads, 1)));
  const Tensor matrix = Reshape(pool, {rows, pool.count() / rows});
  const Tensor read = Reshape(Take(matrix, rows_of(matrix)), type.shape);

  const Pins pins{{pool, ShardingOf(whole)}, {written, ShardingOf(whole)}};
  return {Partition(strategy_, {{number, pool}, {read}}, pins),
          Partition(strategy_, {{number, page, pool}, {written}}, pins)};
}

uint64_t PlacedModel::Fingerprint() const {
  uint64_t hash = 0;
  const auto add = [&](std::string_view text) { hash = XXH3_64bits_withSeed(text.data(), text.size(), hash); };
  for (const auto& [name, array] : arrays_) {
    add(name);
    add({reinterpret_cast<const char*>(array.data()), static_cast<size_t>(array.bytes())});
  }
  std::set<std::string_view> keys{"dtype", "dtype_mm", "quantize_kvcache", "kv_quant_axis", "kv_quant_dtype"};
  for (const std::string_view group : {"Model", "Quantization", "LoRA"}) {
    std::ranges::copy(KeysOfGroup(group), std::inserter(keys, keys.end()));
  }
  for (const std::string_view name : keys) {
    const Key& key = *FindKey(name);
    if (key.Get(config_) != key.Default()) add(fmt::format("{}={}", name, key.Get(config_)));
  }
  return hash;
}

}  // namespace weft
