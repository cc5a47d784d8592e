#include "weft/base/error.h"
#include "weft/cli/commands.h"
#include "weft/train/elastic.h"
#include "weft/train/run.h"

namespace weft {

int TrainCommand(std::span<const std::string> args) {
  Config config = LoadConfig("train", args);
  Require<UsageError>(!config.checkpoint_is_quantized && config.save_quantized_params_path.empty(),
                      "training neither reads nor writes quantized weights: leave checkpoint_is_quantized and "
                      "save_quantized_params_path to weft decode, serve and eval");
  if (config.elastic_enabled) return Supervise(config, args);
  return Train(std::move(config));
}

}  // namespace weft
