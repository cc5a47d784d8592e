#include <fmt/ranges.h>

#include <iostream>

#include "weft/base/memory.h"
#include "weft/cli/commands.h"
#include "weft/cluster/cluster.h"
#include "weft/hardware/open.h"
#include "weft/hardware/plugins.h"
#include "weft/report/table.h"

namespace weft {
namespace {

std::string DeviceTable(const pjrt::Backend& backend) {
  const Devices& devices = backend.devices();
  TableRows rows{{"Device", "Kind", "Slice", "Process", "Id", "Coordinates"}};
  for (int number = 0; number < devices.count; ++number) {
    const pjrt::DeviceInfo& device = backend.device_list()[number];
    rows.push_back({std::to_string(number), device.kind, std::to_string(number / (devices.count / devices.slices)),
                    std::to_string(device.process), std::to_string(device.id),
                    fmt::to_string(fmt::join(device.coordinates, ","))});
  }
  return FormatTable(rows, 2);
}

std::string PluginTable() {
  TableRows rows{{"Hardware", "Present", "Plugin"}};
  for (const std::string platform : {"gpu", "tpu"}) {
    const Path plugin = PluginPath(platform);
    rows.push_back({platform, IsPresent(platform) ? "yes" : "no",
                    exists(plugin) ? plugin.string() : fmt::format("none; {} installs it", PluginInstaller(platform))});
  }
  return FormatTable(rows, 3);
}

}  // namespace

int DevicesCommand(std::span<const std::string> args) {
  Config config = LoadConfig("devices", args);
  const auto backend = OpenBackend(config);
  if (cluster::Rank() != 0) return 0;
  std::cout << fmt::format("Weft runs on {}, with {} of memory a device.\n\n", backend->Describe(),
                           DescribeBytes(backend->total_bytes()));
  if (const auto* plugin = dynamic_cast<const pjrt::Backend*>(backend.get())) std::cout << DeviceTable(*plugin) << '\n';
  std::cout << PluginTable();
  return 0;
}

}  // namespace weft
