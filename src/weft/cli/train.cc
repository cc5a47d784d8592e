#include "weft/cli/commands.h"
#include "weft/cli/method_arguments.h"
#include "weft/train/elastic.h"
#include "weft/train/run.h"

namespace weft {
namespace {

int Run(std::string_view command, std::span<const std::string> given) {
  auto [config, args] = ReadTrainArguments(command, given);
  CheckStart(config);
  if (config.elastic_enabled) return Supervise(config, args);
  return Train(std::move(config)).ExitStatus();
}

}  // namespace

int TrainCommand(std::span<const std::string> args) { return Run("train", args); }
int SftCommand(std::span<const std::string> args) { return Run("sft", args); }
int DpoCommand(std::span<const std::string> args) { return Run("dpo", args); }
int RlCommand(std::span<const std::string> args) { return Run("rl", args); }
int DistillCommand(std::span<const std::string> args) { return Run("distill", args); }

}  // namespace weft
