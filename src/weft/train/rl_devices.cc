#include "weft/train/rl_devices.h"

#include <algorithm>
#include <cmath>

#include "weft/base/log.h"
#include "weft/cluster/cluster.h"
#include "weft/inference/paged_engine.h"
#include "weft/sharding/mesh_config.h"
#include "weft/train/hand_over.h"

namespace weft {
namespace {

// Among the devices of each process. The trainer's start at the first.
struct Shares {
  int trainer, first_sampler, samplers;
};

Shares SharesBySlices(const Config& c) {
  Require<UsageError>(c.num_trainer_slices > 0 && c.num_samplers_slices > 0,
                      "set both num_trainer_slices and num_samplers_slices, or neither");
  Require<UsageError>(cluster::Size() == 1,
                      "num_trainer_slices and num_samplers_slices need one process to drive all devices. Set "
                      "trainer_devices_fraction and sampler_devices_fraction, which share out those of each process");
  Require<UsageError>(c.num_trainer_slices + c.num_samplers_slices <= c.slice_count,
                      "num_trainer_slices={} and num_samplers_slices={} need more than the {} that there are. See "
                      "num_slices",
                      c.num_trainer_slices, c.num_samplers_slices, c.slice_count);
  Require<UsageError>(c.device_count % c.slice_count == 0, "num_slices is {}, which does not divide the {} devices",
                      c.slice_count, c.device_count);
  const auto devices = [&](int64_t slices) { return static_cast<int>(slices * c.device_count / c.slice_count); };
  return {devices(c.num_trainer_slices), devices(c.num_trainer_slices), devices(c.num_samplers_slices)};
}

// MaxText's rl.yml sets the fractions, and must still run on one device.
Shares SharesByFractions(const Config& c, int own) {
  const Shares all{own, 0, own};
  if (!c.use_pathways || !(c.IsSet("trainer_devices_fraction") || c.IsSet("sampler_devices_fraction"))) return all;
  const int64_t least = c.IsSet("chips_per_vm") ? 2 * c.chips_per_vm : 2;
  if (c.device_count < least || own == 1) {
    Log("note: all devices both train and sample, as sharing them out takes {}",
        own == 1 ? "two in each process" : fmt::format("{}, which is twice chips_per_vm", least));
    return all;
  }
  const auto devices = [&](std::string_view key, double fraction) {
    const auto count = static_cast<int>(std::floor(own * fraction + 1e-9));
    Require<UsageError>(count > 0, "{}={} is none of a process's {} devices. Raise it", key, fraction, own);
    return count;
  };
  const int samplers = devices("sampler_devices_fraction", c.sampler_devices_fraction);
  return {devices("trainer_devices_fraction", c.trainer_devices_fraction), own - samplers, samplers};
}

// If several axes are -1, the first of expert, data and tensor takes the devices that are left.
Mesh RolloutMesh(const Config& c, int devices) {
  int64_t data = c.rollout_data_parallelism;
  int64_t tensor = c.rollout_tensor_parallelism;
  int64_t expert = c.rollout_expert_parallelism;
  const auto product = [&] { return std::abs(data * tensor * expert); };
  for (int64_t* size : {&expert, &data, &tensor}) {
    if (*size == -1) *size = std::max<int64_t>(devices / product(), 1);
  }
  Require<UsageError>(
      product() == devices,
      "rollout_data_parallelism={} x rollout_tensor_parallelism={} x rollout_expert_parallelism={} must "
      "come to the sampler's {}",
      c.rollout_data_parallelism, c.rollout_tensor_parallelism, c.rollout_expert_parallelism,
      Counted(devices, "device"));
  Mesh mesh;
  for (const std::string& axis : Config().mesh_axes) {
    const int64_t size = axis == kDataAxis ? data : axis == "tensor" ? tensor : axis == "expert" ? expert : 1;
    mesh.axes.push_back({.name = axis, .ici = static_cast<int>(size)});
  }
  return mesh;
}

Config ServingConfig(Config config, const Rollouts& rollouts) {
  config.max_target_length = rollouts.longest();
  // Only whole pages are shared, and the more requests run at once the less each reading of the weights costs.
  if (!config.IsSet("pagedattn_tokens_per_page")) config.pagedattn_tokens_per_page = 16;
  if (!config.IsSet("max_concurrent_decodes")) {
    config.max_concurrent_decodes =
        std::clamp<int64_t>((config.off_policy_steps + 1) * config.batch_size * config.num_generations, 64, 512);
  }
  return config;
}

// The trainer's rules and axes may lack those that the sampler's mesh has.
Config OnMesh(Config config, const Mesh& mesh) {
  const Config usual;
  config.mesh_axes = usual.mesh_axes;
  config.logical_axis_rules = usual.logical_axis_rules;
  config.device_count = mesh.devices();
  config.slice_count = 1;
  config.per_device_batch_size = 1;
  config.eval_per_device_batch_size = 0;
  return WithMesh(std::move(config), mesh);
}

}  // namespace

Samplers SetSamplersAside(Config& config, std::shared_ptr<Backend>& backend) {
  const std::shared_ptr<Backend> whole = backend;
  const auto own = static_cast<int>(whole->devices().local.size());
  const bool by_slices = config.num_trainer_slices > 0 || config.num_samplers_slices > 0;
  const Shares shares = by_slices ? SharesBySlices(config) : SharesByFractions(config, own);
  if (shares.trainer < own) {
    backend = whole->Part(0, shares.trainer);
    config.device_count = backend->devices().count;
    if (config.num_slices < 0) config.slice_count = backend->devices().slices;
    if (by_slices) config.slice_count = config.num_trainer_slices;
  }
  const int processes = whole->devices().count / own;
  Samplers samplers{.mesh = RolloutMesh(config, shares.samplers * processes)};
  const bool asked = shares.trainer < own || shares.samplers < own || config.IsSet("rollout_data_parallelism") ||
                     config.IsSet("rollout_tensor_parallelism") || config.IsSet("rollout_expert_parallelism");
  // An engine cannot read the weights of a pipeline.
  if (whole->devices().count == 1 || !(asked || MeshOf(config).Size(kStageAxis) > 1)) return {};
  Log("Training on {} of the {} devices, and sampling on {} with a copy of the weights: {}", config.device_count,
      whole->devices().count, samplers.mesh.devices(), samplers.mesh.Describe());

  // Copies that lie inside a process get an engine each. XLA's processes must all run the same, so they keep one.
  int each = samplers.mesh.devices() / samplers.mesh.Size(kDataAxis);
  if (shares.samplers % each == 0 && (processes == 1 || !whole->compiles_slowly())) {
    std::ranges::find(samplers.mesh.axes, kDataAxis, &Mesh::Axis::name)->ici = processes;
    samplers.apart = true;
  } else {
    each = shares.samplers;
  }
  for (int i = 0; i < shares.samplers; i += each)
    samplers.backends.push_back(whole->Part(shares.first_sampler + i, each));
  return samplers;
}

Generator GeneratorOver(const Config& config, const Rollouts& rollouts, const TrainStep& step,
                        const std::shared_ptr<Backend>& trainer, const Samplers& samplers) {
  std::vector<std::unique_ptr<Engine>> engines;
  const auto add_engine = [&](const Config& serving, const std::vector<Buffer>& buffers, const auto& backend) {
    std::map<std::string, Buffer> named;
    for (size_t i = 0; i < buffers.size(); ++i) named[step.weights()[i].name] = buffers[i];
    engines.push_back(MakeEngine(rollouts.tokenizer(), PlacedModel(serving, named, backend)));
  };
  if (samplers.backends.empty()) {
    add_engine(ServingConfig(config, rollouts), step.weight_buffers(), trainer);
    return {std::move(engines), !trainer->compiles_slowly() && MeshOf(config).Size(kDataAxis) == config.device_count};
  }
  const Config serving = OnMesh(ServingConfig(config, rollouts), samplers.mesh);
  const LaidWeights trained{Strategy(config), trainer, step.weight_buffers()};
  std::vector<LaidWeights> copies;
  for (const auto& backend : samplers.backends) {
    add_engine(serving, copies.emplace_back(RoomFor(step.weights(), Strategy(serving), backend)).buffers, backend);
  }
  return {std::move(engines), samplers.apart, [&step, trained, copies] { HandOver(step.weights(), trained, copies); }};
}

}  // namespace weft
