#include "weft/cli/commands.h"
#include "weft/train/elastic.h"
#include "weft/train/run.h"

namespace weft {

int TrainCommand(std::span<const std::string> args) {
  Config config = LoadConfig("train", args);
  if (config.elastic_enabled) return Supervise(config, args);
  return Train(std::move(config));
}

}  // namespace weft
