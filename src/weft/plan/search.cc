#include "weft/plan/search.h"

#include <algorithm>
#include <optional>

#include "weft/config/axis_rules.h"
#include "weft/sharding/mesh_choices.h"
#include "weft/sharding/mesh_config.h"

namespace weft {
namespace {

constexpr int kPlansKept = 10;
constexpr double kLargestBatch = 64;
constexpr double kWorthwhile = 1.02;  // A smaller gain is within the error of an estimate.

MeshAxes UnsetAxes(const Config& config, std::string_view level, MeshAxes axes) {
  std::erase_if(axes, [&](const std::string& axis) {
    const std::string_view word = std::ranges::find(MeshAxisKeys(), axis, &AxisKeys::axis)->word;
    return config.IsSet(fmt::format("{}_{}_parallelism", level, word));
  });
  return axes;
}

// Beside data and fsdp, one more axis is added at a time, and not past the sizes that are ever of use.
bool IsUsual(const Mesh& asked, const Mesh& mesh) {
  int added = 0;
  for (const char* axis : {"tensor", "context", "stage", "expert"}) {
    if (mesh.Size(axis) == asked.Size(axis) || asked.Size(axis) < 0) continue;
    if (mesh.Size(axis) > (axis == std::string_view("expert") ? 64 : 16) ||
        (mesh.Size("data") > 1 && mesh.Size("fsdp") > 1 && axis != std::string_view("tensor"))) {
      return false;
    }
    ++added;
  }
  return added <= 1;
}

std::optional<Plan> IfItFits(const Planner& planner, const Config& config) {
  try {
    Plan plan = planner.Make(config);
    return plan.fits_safely() ? std::optional(std::move(plan)) : std::nullopt;
  } catch (const UsageError&) {
    return std::nullopt;  // The mesh does not work.
  }
}

// With the smallest batch that is about as fast as any. Below a row for each device, it tries one for all the devices
// that can share it.
std::optional<Plan> BestBatch(const Planner& planner, Config config, const Mesh& mesh) {
  if (config.IsSet("per_device_batch_size")) return IfItFits(planner, config);
  config.per_device_batch_size = 1;
  std::optional<Plan> best = IfItFits(planner, config);
  if (const int sharers = mesh.Size("tensor") * mesh.Size("context"); !best && sharers > 1) {
    config.per_device_batch_size /= sharers;
    best = IfItFits(planner, config);
  }
  while (best && config.per_device_batch_size < kLargestBatch) {
    config.per_device_batch_size *= 2;
    std::optional<Plan> larger = IfItFits(planner, config);
    if (!larger || larger->tokens_per_second() < kWorthwhile * best->tokens_per_second()) break;
    best = std::move(larger);
  }
  return best;
}

// Of plans that are about as fast, the one that takes the least memory comes first.
void KeepBest(std::vector<Plan>& plans) {
  std::ranges::stable_sort(plans, std::greater(), &Plan::tokens_per_second);
  for (auto first = plans.begin(); first != plans.end();) {
    const double lowest = first->tokens_per_second() / kWorthwhile;
    const auto end = std::find_if(first, plans.end(), [&](const Plan& p) { return p.tokens_per_second() < lowest; });
    std::ranges::stable_sort(first, end, {}, &Plan::bytes);
    first = end;
  }
  if (std::ssize(plans) > kPlansKept) plans.erase(plans.begin() + kPlansKept, plans.end());
}

}  // namespace

std::vector<Plan> Search(const Planner& planner, const Config& config) {
  const Strings policies =
      config.IsSet("remat_policy")
          ? Strings{config.remat_policy}
          : Strings{"full", "save_qkv_proj", "save_dot_with_context_except_mlp", "minimal_with_context"};
  const Mesh asked = AskedMesh(config);
  std::vector<Plan> plans;
  MeshAxes inside{"data", "stage", "fsdp", "context", "tensor"};
  if (config.num_experts > 1) inside.emplace_back("expert");
  for (const Mesh& mesh :
       MeshesOver(config, UnsetAxes(config, "ici", inside), UnsetAxes(config, "dcn", {"data", "fsdp"}))) {
    if (!IsUsual(asked, mesh)) continue;
    Config changed = WithMesh(config, mesh);
    for (const std::string& policy : policies) {
      changed.remat_policy = policy;
      std::optional<Plan> plan = BestBatch(planner, changed, mesh);
      if (!plan) break;  // The next policy keeps even more.
      plans.push_back(std::move(*plan));
    }
  }
  KeepBest(plans);
  return plans;
}

}  // namespace weft
