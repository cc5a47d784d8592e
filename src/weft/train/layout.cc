#include "weft/train/layout.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "weft/graph/scan.h"
#include "weft/lora/adapted_model.h"

namespace weft {
namespace {

// As Python prints a tuple, like MaxText's log.
std::string Tuple(const Strings& items) {
  return fmt::format("({}{})", fmt::join(items, ", "), items.size() == 1 ? "," : "");
}

std::string Quoted(std::string_view name) { return name.empty() ? "None" : fmt::format("'{}'", name); }

std::string Quoted(const MeshAxes& axes) {
  Strings names;
  for (const std::string& axis : axes) names.push_back(Quoted(axis));
  return names.empty() ? "None" : names.size() == 1 ? names[0] : Tuple(names);
}

}  // namespace

std::vector<Array> StateArray::Zeros(const Mesh& mesh, const Devices& devices) const {
  std::vector<Array> shards(devices.local.size());
  for (Array& shard : shards) shard = Array(type.dtype, ShardType(mesh, type, sharding).shape);
  return shards;
}

Pieces StateArray::Gather(const Mesh& mesh, const Devices& devices, const std::vector<Array>& shards) const {
  const Group replicas = role == Role::kOfEachReplica ? mesh.GroupOf({kDilocoAxis}) : Group();
  Pieces pieces{type.dtype, type.shape};
  if (replicas.size() > 1) pieces.shape[0] *= replicas.size();
  for (size_t i = 0; i < shards.size(); ++i) {
    const int device = devices.local[i];
    for (Piece& piece : PiecesOf(mesh, replicas.Member(device, 0), shards[i], sharding)) {
      if (replicas.size() > 1) piece.offset[0] += replicas.IndexOf(device) * type.shape[0];
      pieces.local.push_back(std::move(piece));
    }
  }
  return pieces;
}

Sharding WeightSharding(const Strategy& strategy, const Weight& weight) {
  if (IsCoded(weight.name)) return strategy.Suggest(weight.parameter.type());  // Tiles may be too few to cut.
  return strategy.Demand(weight.parameter.type(), weight.name);
}

Sharding UpdateSharding(const Config& config, const Strategy& strategy, const Weight& weight) {
  Sharding sharding = WeightSharding(strategy, weight);
  const int copies = strategy.mesh.Size(kDataAxis);
  if (!config.shard_optimizer_over_data || copies == 1 || sharding.Cuts(kDataAxis)) return sharding;
  const Type shard = ShardType(strategy.mesh, weight.parameter.type(), sharding);
  for (int d = 0; d < shard.rank(); ++d) {
    if (shard.axis(d) == kLayersAxis || shard.shape[d] % copies != 0) continue;
    sharding.dims[d].axes.emplace_back(kDataAxis);
    break;
  }
  return sharding;
}

Sharding ByLayers(const Config& config, const Strategy& strategy, const Weight& weight) {
  Sharding sharding = UpdateSharding(config, strategy, weight);
  const Type& type = weight.parameter.type();
  if (type.axis(0) != kLayersAxis) return sharding;
  Split& layers = sharding.dims[0];
  const auto take = [&](const std::string& axis) {
    if (type.shape[0] % (layers.cycles * strategy.mesh.Size(layers.axes) * strategy.mesh.Size(axis)) != 0) return false;
    layers.axes.push_back(axis);
    return true;
  };
  for (Split& split : std::span(sharding.dims).subspan(1)) {
    while (!split.axes.empty() && take(split.axes.back())) split.axes.pop_back();
  }
  if (strategy.mesh.Size(kDataAxis) > 1 && !sharding.Cuts(kDataAxis)) take(kDataAxis);
  return sharding;
}

void CheckSpread(const Config& config, const Strategy& strategy, const Weights& weights) {
  if (strategy.mesh.Size(kStageAxis) > 1) return;  // The tables belong to no stage.
  MeshAxes cutters{"fsdp", "fsdp_transpose", "context", "tensor", "tensor_sequence", "expert"};
  std::erase_if(cutters, [&](const std::string& axis) { return strategy.mesh.Size(axis) == 1; });
  Weights uncut = weights;
  std::erase_if(uncut, [&](const Weight& weight) {
    if (IsAdapter(weight.name) || IsCoded(weight.name)) return true;  // Their kernels' rules cut them, where they can.
    const Sharding sharding = WeightSharding(strategy, weight);
    return std::ranges::all_of(cutters, [&](const std::string& axis) { return sharding.Cuts(axis); });
  });
  const double share = static_cast<double>(CountParameters(uncut)) / static_cast<double>(CountParameters(weights));
  if (share <= config.sharding_tolerance) return;
  Fail<UsageError>(
      "{:.2f}% of the parameters are not cut over all of {}, and sharding_tolerance allows {:.2f}%. The largest such "
      "weight is {}. Mend logical_axis_rules (debug_sharding=true shows what they do), or raise sharding_tolerance",
      100 * share, fmt::join(cutters, ", "), 100 * config.sharding_tolerance,
      std::ranges::max(uncut, {}, [](const Weight& weight) { return weight.parameter.count(); }).name);
}

std::string DescribeShardings(const Config& config, const Weights& weights) {
  const Strategy strategy(config);
  Strings entries;
  for (const Weight& weight : weights) {
    Strings logical;
    Strings physical;
    for (const std::string_view axis : weight.parameter.type().axes) logical.push_back(Quoted(axis));
    for (const Split& split : WeightSharding(strategy, weight).dims) physical.push_back(Quoted(split.axes));
    entries.push_back(fmt::format(" {}\n    Shape:     {}\n    Logical:   {}\n    Physical:  {}", weight.name,
                                  weight.parameter, Tuple(logical), Tuple(physical)));
  }
  return fmt::to_string(fmt::join(entries, "\n"));
}

}  // namespace weft
