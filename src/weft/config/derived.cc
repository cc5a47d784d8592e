#include "weft/config/derived.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <ranges>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/config/axis_rules.h"
#include "weft/config/keys.h"
#include "weft/config/rampup.h"
#include "weft/config/words.h"

namespace weft {
namespace {

using MeshLevel = int64_t Config::* AxisKeys::*;

Strings Just(const auto&... values) { return {fmt::to_string(values)...}; }
Strings ListOf(const auto& items) { return {fmt::format("[{}]", fmt::join(items, ", "))}; }
std::string FolderText(const Path& path) { return QuoteYaml((path / "").string()); }

template <auto Member>
Strings MemberOf(const Config& c) {
  return Just(std::invoke(Member, c));
}

int64_t SizeAsGiven(const Config& c, MeshLevel level, std::string_view axis) {
  const auto keys = std::ranges::find(MeshAxisKeys(), axis, &AxisKeys::axis);
  return keys == MeshAxisKeys().end() ? 1 : c.*((*keys).*level);
}

Strings SizesAsGiven(const Config& c, MeshLevel level) {
  std::vector<int64_t> sizes;
  for (const std::string& axis : c.mesh_axes) sizes.push_back(SizeAsGiven(c, level, axis));
  return ListOf(sizes);
}

// Inside and across slices, where -1 takes the devices that are left.
int64_t WholeAxis(const Config& c, std::string_view axis) {
  const auto size = [&](MeshLevel level, int64_t left) {
    for (const AxisKeys& keys : MeshAxisKeys()) left /= std::abs(c.*(keys.*level));
    const int64_t given = SizeAsGiven(c, level, axis);
    return given > 0 ? given : std::max<int64_t>(left, 1);
  };
  return size(&AxisKeys::ici, c.device_count / c.slice_count) * size(&AxisKeys::dcn, c.slice_count);
}

// Where devices share a row, MaxText still loads one for each.
Strings RowsLoaded(const Config& c, double each, int64_t batches) {
  const auto rows = [&](double size) { return std::llround(size * static_cast<double>(c.device_count)) * batches; };
  return Just(rows(each), rows(std::max(each, 1.0)));
}

Strings EvalRowsLoaded(const Config& c) {
  return RowsLoaded(c, c.eval_per_device_batch_size > 0 ? c.eval_per_device_batch_size : c.per_device_batch_size, 1);
}

template <double Config::* Size>
Strings RampRows(const Config& c) {
  return c.enable_rampup_batch_size ? RowsLoaded(c, c.*Size, c.gradient_accumulation_steps) : Just("null");
}

Strings RampEnd(const Config& c) {
  const auto ramps = [&](int step) { return RowsAt(c, c.StepRows(), step) < c.StepRows(); };
  return Just(*std::ranges::partition_point(std::views::iota(0, INT32_MAX), ramps));
}

Strings TensorsKept(const Config& c, std::string_view place) {
  auto names =
      Words("decoder_layer_input|context|mlpwi|mlpwi_0|mlpwi_1|mlpwo|query_proj|key_proj|value_proj|qkv_proj|out_proj");
  std::erase_if(names, [&](std::string_view name) { return FindKey(name)->Get(c) != QuoteYaml(place); });
  return c.remat_policy == "custom" ? ListOf(names) : Just("null");
}

constexpr std::string_view kScaled = "The base_ size under global_parameter_scale.";
constexpr std::string_view kRunFolder = "base_output_directory and run_name";
constexpr bool kOfDevices = true;

// clang-format off
constexpr DerivedKey kDerived[] = {
    {"emb_dim", "base_emb_dim", kScaled, MemberOf<&Config::emb_dim>},
    {"mlp_dim", "base_mlp_dim", kScaled, MemberOf<&Config::mlp_dim>},
    {"moe_mlp_dim", "base_moe_mlp_dim", kScaled, MemberOf<&Config::moe_mlp_dim>},
    {"num_query_heads", "base_num_query_heads", kScaled, MemberOf<&Config::num_query_heads>},
    {"num_kv_heads", "base_num_kv_heads", kScaled, MemberOf<&Config::num_kv_heads>},
    {"num_decoder_layers", "base_num_decoder_layers", kScaled, MemberOf<&Config::num_decoder_layers>},
    {"checkpoint_dir", kRunFolder, "The folder of the checkpoints.",
     [](const Config& c) { return Just(FolderText(c.RunFolder() / "checkpoints")); }},
    {"metrics_dir", kRunFolder, "The folder of metrics.jsonl. MaxText's, which is metrics inside it, agrees too.",
     [](const Config& c) { return Just(FolderText(c.RunFolder()), FolderText(c.RunFolder() / "metrics")); }},
    {"tensors_on_device", "remat_policy=custom and each tensor's key", "What a custom policy keeps on the device.",
     [](const Config& c) { return TensorsKept(c, "device"); }},
    {"tensors_to_offload", "remat_policy=custom and each tensor's key", "What a custom policy keeps in the host's memory.",
     [](const Config& c) { return TensorsKept(c, "offload"); }},
    {"ici_parallelism", "the ici_ keys", "Each axis's key, in the order of mesh_axes.",
     [](const Config& c) { return SizesAsGiven(c, &AxisKeys::ici); }},
    {"dcn_parallelism", "the dcn_ keys", "Each axis's key, in the order of mesh_axes.",
     [](const Config& c) { return SizesAsGiven(c, &AxisKeys::dcn); }},
    {"num_target_devices", "devices", "The devices of all processes.",
     MemberOf<&Config::device_count>, kOfDevices},
    {"num_diloco_replicas", "ici_diloco_parallelism", "The size of the diloco axis.",
     [](const Config& c) { return Just(WholeAxis(c, "diloco")); }, kOfDevices},
    {"context_parallel_size", "ici_context_parallelism", "The size of the context axis.",
     [](const Config& c) { return Just(WholeAxis(c, "context")); }, kOfDevices},
    {"using_pipeline_parallelism", "ici_pipeline_parallelism", "Whether there are several stages.",
     [](const Config& c) { return Just(WholeAxis(c, "stage") > 1); }, kOfDevices},
    {"micro_batch_size_to_train_on", "per_device_batch_size", "Rows over all devices, before accumulation.",
     MemberOf<&Config::BatchRows>, kOfDevices},
    {"global_batch_size_to_train_on", "per_device_batch_size or gradient_accumulation_steps", "Rows in a step.",
     MemberOf<&Config::StepRows>, kOfDevices},
    {"global_batch_size_to_load", "per_device_batch_size or gradient_accumulation_steps", "Rows that a step reads.",
     [](const Config& c) { return RowsLoaded(c, c.per_device_batch_size, c.gradient_accumulation_steps); }, kOfDevices},
    {"micro_batch_size_to_eval_on", "eval_per_device_batch_size", "Rows in a batch of evaluation.",
     MemberOf<&Config::EvalRows>, kOfDevices},
    {"global_batch_size_to_eval_on", "eval_per_device_batch_size", "Rows in a batch of evaluation, which does not accumulate.",
     MemberOf<&Config::EvalRows>, kOfDevices},
    {"global_batch_size_to_load_eval", "eval_per_device_batch_size", "Rows that a batch of evaluation reads.",
     EvalRowsLoaded, kOfDevices},
    {"global_batch_size_to_load_start", "per_device_batch_size_start", "Rows in the first step of a ramp.",
     RampRows<&Config::per_device_batch_size_start>, kOfDevices},
    {"global_batch_size_to_load_increment", "per_device_batch_size_increment", "Rows that each stage of a ramp adds.",
     RampRows<&Config::per_device_batch_size_increment>, kOfDevices},
    {"rampup_samples_per_increment_to_load", "global_rampup_samples", "Rows that each stage of a ramp trains on.",
     [](const Config& c) { return c.enable_rampup_batch_size ? Just(RowsOfStage(c)) : Just("null"); }},
    {"rampup_end_step", "global_rampup_samples", "The first step with the whole batch.", RampEnd, kOfDevices},
};
// clang-format on

}  // namespace

void DerivedKey::Check(const Config& config) const {
  const auto expected = config.expected.find(name);
  if (expected == config.expected.end()) return;
  const Yaml given = ParseValue(expected->second);
  const Strings all = values(config);
  const auto agrees = [&](const std::string& text) {
    const Yaml value = ParseValue(text);
    return SameMeaning(given, value) || given.text + "/" == value.text;
  };
  Require<UsageError>(std::ranges::any_of(all, agrees),
                      "{} cannot be {}: the other keys make it {}{}. Remove it, or set {}", name, given.Show(), all[0],
                      needs_devices ? fmt::format(" on {}", Counted(config.device_count, "device")) : "", source);
}

std::span<const DerivedKey> DerivedKeys() { return kDerived; }

const DerivedKey* FindDerivedKey(std::string_view name) {
  const DerivedKey* found = std::ranges::find(kDerived, name, &DerivedKey::name);
  return found == std::end(kDerived) ? nullptr : found;
}

void CheckDerived(const Config& config, bool devices_known) {
  for (const DerivedKey& key : kDerived) {
    if (devices_known || !key.needs_devices) key.Check(config);
  }
}

}  // namespace weft
