#include <algorithm>
#include <iostream>
#include <utility>

#include "weft/base/log.h"
#include "weft/base/memory.h"
#include "weft/cli/commands.h"
#include "weft/cli/model_arguments.h"
#include "weft/hardware/open.h"
#include "weft/hardware/plugins.h"
#include "weft/report/progress.h"
#include "weft/report/table.h"
#include "weft/sharding/mesh_config.h"
#include "weft/train/mesh_check.h"
#include "weft/train/step.h"

namespace weft {
namespace {

using Bytes = pjrt::Analysis::Bytes;

std::unique_ptr<Backend> OpenTarget(Config& config) {
  if (!config.compile_topology.empty()) return OpenTopology(config, AimAtTopology(config));
  auto backend = OpenBackend(config);
  Require<UsageError>(dynamic_cast<pjrt::Backend*>(backend.get()) != nullptr,
                      "there is no accelerator here to compile for. Name one, as in compile_topology=v6e-32");
  return backend;
}

std::vector<std::pair<std::string, int64_t>> NamedBytes(const Bytes& bytes) {
  return {{"arguments", bytes.arguments}, {"results", bytes.results}, {"aliased", bytes.aliased},
          {"temporary", bytes.temporary}, {"code", bytes.code},       {"total", bytes.total()}};
}

// A TPU lists hundreds, for single operands.
std::map<std::string, double> MainCosts(const pjrt::Program& program) {
  std::map<std::string, double> costs = program.Costs();
  std::erase_if(costs, [](const auto& cost) {
    return cost.first != "flops" && cost.first != "bytes accessed" && cost.first != "transcendentals";
  });
  return costs;
}

std::string ToTables(const pjrt::Program& program) {
  const pjrt::Analysis memory = program.Analyze();
  TableRows rows{{"Bytes for each device", "On the device", "On the host"}};
  const auto device = NamedBytes(memory.device);
  const auto host = NamedBytes(memory.host);
  for (size_t i = 0; i < device.size(); ++i) {
    rows.push_back({device[i].first, WithCommas(device[i].second), WithCommas(host[i].second)});
  }
  TableRows costs{{"Cost, each loop's body once", ""}};
  for (const auto& [name, cost] : MainCosts(program)) costs.push_back({name, fmt::format("{:.4g}", cost)});
  return FormatTable(rows, 1) + '\n' +
         (costs.size() > 1 ? FormatTable(costs, 1) : "The plugin gives no cost analysis.\n");
}

std::string ToJson(const pjrt::Program& program, double seconds, bool fits) {
  std::string text = fmt::format(R"({{"seconds": {:.1f}, "fits": {})", seconds, fits);
  const pjrt::Analysis memory = program.Analyze();
  for (const auto& [name, bytes] : NamedBytes(memory.device)) text += fmt::format(R"(, "{}_bytes": {})", name, bytes);
  for (const auto& [name, bytes] : NamedBytes(memory.host))
    text += fmt::format(R"(, "host_{}_bytes": {})", name, bytes);
  for (const auto& [name, cost] : MainCosts(program)) text += fmt::format(R"(, "{}": {})", name, cost);
  return text + "}\n";
}

}  // namespace

int CompileCommand(std::span<const std::string> args) {
  Strings settings(args.begin(), args.end());
  const bool json = std::erase(settings, "--json") > 0;
  Config config = LoadConfig("compile", settings);
  DescribeTeacher(config);
  const Path file = std::exchange(config.compiled_trainstep_file, "");
  const auto backend = OpenTarget(config);
  CheckMesh(config);
  Log("Compiling a step for {}, with the mesh {}", backend->Describe(), MeshOf(config).Describe());

  const Stopwatch clock;
  const TrainStep step(config, *backend);
  const double seconds = clock.seconds();
  const auto& program = dynamic_cast<const pjrt::Program&>(step.executable());
  const int64_t needed = program.Analyze().device.total();
  const bool fits = needed <= backend->total_bytes();
  std::cout << (json ? ToJson(program, seconds, fits) : ToTables(program)) << std::flush;
  Require(fits, "the step needs {} on each device, which has {}. `weft plan --search` finds what fits",
          DescribeBytes(needed), DescribeBytes(backend->total_bytes()));
  Log("Compiled in {:.1f} s. It needs {} of each device's {}", seconds, DescribeBytes(needed),
      DescribeBytes(backend->total_bytes()));
  if (!file.empty()) {
    program.Save(file);
    Log("Saved it to {}", file.string());
  }
  return 0;
}

}  // namespace weft
