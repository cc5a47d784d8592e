#pragma once

#include "weft/config/config.h"
#include "weft/hardware/topology.h"
#include "weft/pjrt/backend.h"

// The makers' PJRT plugins: where they are, and what each must be told. A platform is "gpu" or "tpu".
namespace weft {

// Whether the machine has such a device. It only looks at files under `root`.
bool IsPresent(std::string_view platform, const Path& root = "/");

// Where the Python package's extra has put the plugin, or else where `make gpu` or `make tpu` puts it.
Path PluginPath(std::string_view platform);

// What installs it, as suits the way that Weft was installed.
std::string PluginInstaller(std::string_view platform);

// The plugin that the config asks for, or else that of the best device present. None means the native CPU back end.
// With `alone` it is on one device of this process.
std::unique_ptr<pjrt::Backend> OpenPlugin(const Config& config, bool alone);

// A back end that only compiles, for devices that need not be present. It never uses the network.
std::unique_ptr<pjrt::Backend> OpenTopology(const Config& config, const Topology& topology);

}  // namespace weft
