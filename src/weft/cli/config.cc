#include "weft/config/config.h"

#include <algorithm>
#include <iostream>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/cli/commands.h"
#include "weft/config/derived.h"
#include "weft/config/reference.h"
#include "weft/config/yaml.h"
#include "weft/models/checks.h"

namespace weft {
namespace {

// No hardware is opened, so there are as many devices as the config says, or one.
void AssumeDevices(Config& config) {
  const auto given = config.expected.find("num_target_devices");
  const int64_t count = config.devices > 0 || given == config.expected.end()
                            ? config.devices
                            : ParseValue(given->second).AsInt().value_or(1);
  if (count == 0) return;
  config.device_count = std::clamp<int64_t>(count, 1, 1 << 20);
  config.slice_count = std::max<int64_t>(config.num_slices, 1);
  if (given != config.expected.end() && config.load_parameters_path.empty())
    CheckDerived(config, /*devices_known=*/true);
}

}  // namespace

int ConfigCommand(std::span<const std::string> args) {
  if (!args.empty() && (args[0] == "--coverage" || args[0] == "--reference")) {
    Require<UsageError>(args.size() == 1, "weft config {} takes no other arguments", args[0]);
    std::cout << (args[0] == "--coverage" ? KeyCoverage() : KeyReference());
  } else {
    Config config = LoadConfig("config", args);
    AssumeDevices(config);
    // Loaded weights may say what the model is, and a recipe for images leaves that to the command line.
    const bool lacks_tower =
        config.use_multimodal && config.vision_encoder_block == "none" && config.model_name == "default";
    if (config.load_parameters_path.empty()) {
      lacks_tower ? Log("note: use_multimodal needs a model with a vision tower, and none is named yet")
                  : CheckModel(config);
    }
    std::cout << ToYaml(config);
  }
  return 0;
}

}  // namespace weft
