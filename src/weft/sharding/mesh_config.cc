#include "weft/sharding/mesh_config.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "weft/base/log.h"
#include "weft/config/axis_rules.h"

namespace weft {
namespace {

// The mesh inside a slice, or across slices.
struct Level {
  std::string_view prefix;
  int Mesh::Axis::* size;
  int64_t Config::* AxisKeys::* key;
  std::string_view filler;  // The axis that is -1 by default.
};
constexpr Level kIci{"ici", &Mesh::Axis::ici, &AxisKeys::ici, "fsdp"};
constexpr Level kDcn{"dcn", &Mesh::Axis::dcn, &AxisKeys::dcn, "data"};

std::string KeyName(const Level& level, std::string_view axis) {
  return fmt::format("{}_{}_parallelism", level.prefix, std::ranges::find(MeshAxisKeys(), axis, &AxisKeys::axis)->word);
}

void ReadLevel(const Config& config, const Level& level, Mesh& mesh) {
  const auto value = [&](const AxisKeys& keys) { return config.*(keys.*level.key); };
  const auto open = std::ranges::count(MeshAxisKeys(), -1, value);
  Strings open_keys;
  for (const AxisKeys& keys : MeshAxisKeys()) {
    const std::string key = KeyName(level, keys.axis);
    const auto axis = std::ranges::find(mesh.axes, keys.axis, &Mesh::Axis::name);
    // The default's -1 gives way to the user's.
    const bool gives_way = keys.axis == level.filler && !config.IsSet(key) && (open > 1 || axis == mesh.axes.end());
    if (value(keys) == 1 || (value(keys) == -1 && gives_way)) continue;
    Require<UsageError>(axis != mesh.axes.end(), "{} is {}, but {} lacks the axis {}", key, value(keys),
                        config.custom_mesh_and_rule.empty() ? "mesh_axes" : "custom_mesh_and_rule", keys.axis);
    (*axis).*level.size = static_cast<int>(value(keys));
    if (value(keys) == -1) open_keys.push_back(key);
  }
  Require<UsageError>(open_keys.size() < 2, "{} are all -1, and only one can take the devices that are left",
                      fmt::join(open_keys, ", "));
}

void FillLevel(const Level& level, int64_t total, std::string_view things, std::string_view hint, Mesh& mesh) {
  double product = 1;  // It may be beyond any integer.
  Strings factors;
  int* open = nullptr;
  for (Mesh::Axis& axis : mesh.axes) {
    int& size = axis.*level.size;
    if (size == -1) open = &size;
    if (size <= 1) continue;
    product *= size;
    factors.push_back(fmt::format("{}={}", KeyName(level, axis.name), size));
  }
  const double rest = static_cast<double>(total) / product;
  Require<DoesNotDivide>(
      open != nullptr ? rest == std::floor(rest) : rest == 1, "the {0} is {1}, and the mesh needs {2}{3} ({4}){5}",
      things, total, open != nullptr ? "a multiple of " : "", product,
      factors.empty() ? fmt::format("every {}_ size is 1", level.prefix) : fmt::to_string(fmt::join(factors, " x ")),
      rest < 1 ? fmt::format(fmt::runtime(hint), product) : "");
  if (open != nullptr) *open = static_cast<int>(rest);
}

// Devices along an axis that cuts nothing would all do the same work.
void CheckAxesAreUsed(const Config& config, const Mesh& mesh) {
  for (const Mesh::Axis& axis : mesh.axes) {
    const int size = mesh.Size(axis.name);
    if (size == 1) continue;
    if (axis.name == "diloco") {
      Require<UsageError>(config.enable_diloco, "the diloco axis has size {}, which needs enable_diloco=true", size);
      continue;
    }
    const auto uses = [&](const AxisRule& rule) {
      return IsLogicalAxis(rule.logical) && std::ranges::count(rule.physical, axis.name) > 0;
    };
    Require<DoesNotDivide>(std::ranges::any_of(config.logical_axis_rules, uses),
                           "the {} axis has size {}, but nothing in logical_axis_rules is cut over it", axis.name,
                           size);
  }
}

void CheckRows(std::string_view key, double each, int64_t devices) {
  const double rows = each * static_cast<double>(devices);
  if (each == 0 || (rows > 0.5 && std::abs(rows - std::round(rows)) < 1e-6)) return;
  Fail<UsageError>("{0}={1} on {2} is {3:g} rows, and must give a whole number. Set {0}={4}", key, each,
                   Counted(devices, "device"), rows, std::ceil(rows) / static_cast<double>(devices));
}

}  // namespace

Mesh AskedMesh(const Config& config) {
  Mesh mesh;
  for (const std::string& name : config.mesh_axes) mesh.axes.push_back({name});
  for (const Level& level : {kDcn, kIci}) ReadLevel(config, level, mesh);
  return mesh;
}

Mesh MeshOf(const Config& c) {
  Require<UsageError>(c.device_count % c.slice_count == 0, "num_slices is {}, which does not divide the {} devices",
                      c.slice_count, c.device_count);
  Mesh mesh = AskedMesh(c);
  const bool here = c.compile_topology.empty();
  FillLevel(kDcn, c.slice_count, "number of slices",
            here ? ". num_slices={} makes that many of the devices" : ". See compile_topology_num_slices", mesh);
  FillLevel(kIci, c.device_count / c.slice_count,
            c.slice_count == 1 ? "number of devices" : "number of devices in a slice",
            here && c.slice_count == 1 ? ". On a CPU, devices={0} or mpirun -n {0} gives that many" : "", mesh);
  CheckAxesAreUsed(c, mesh);
  CheckRows("per_device_batch_size", c.per_device_batch_size, c.device_count);
  CheckRows("eval_per_device_batch_size", c.eval_per_device_batch_size, c.device_count);
  Require<UsageError>(c.pipeline_parallel_layers == -1 || c.pipeline_parallel_layers == c.num_decoder_layers,
                      "pipeline_parallel_layers is {}, but Weft can only pipeline all {} layers. Set it to -1",
                      c.pipeline_parallel_layers, c.num_decoder_layers);
  return mesh;
}

Config WithMesh(Config config, const Mesh& mesh) {
  for (const Level& level : {kDcn, kIci}) {
    for (const AxisKeys& keys : MeshAxisKeys()) {
      const auto axis = std::ranges::find(mesh.axes, keys.axis, &Mesh::Axis::name);
      if (axis == mesh.axes.end()) continue;
      int64_t& value = config.*(keys.*level.key);
      if (value != -1 || (*axis).*level.size != 1 || keys.axis != level.filler) value = (*axis).*level.size;
    }
  }
  return config;
}

}  // namespace weft
