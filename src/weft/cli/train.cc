#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/cli/commands.h"
#include "weft/cli/method_arguments.h"
#include "weft/train/elastic.h"
#include "weft/train/run.h"

namespace weft {
namespace {

int Run(std::string_view command, std::span<const std::string> given) {
  auto [config, args] = ReadTrainArguments(command, given);
  Require<UsageError>(!config.checkpoint_is_quantized && config.save_quantized_params_path.empty(),
                      "training neither reads nor writes quantized weights: leave checkpoint_is_quantized and "
                      "save_quantized_params_path to weft decode, serve and eval");
  const bool tunes = !config.use_distillation && (config.use_sft || config.use_dpo);
  if (tunes && config.load_parameters_path.empty() && config.load_full_state_path.empty()) {
    Log("warning: no model is named, so training starts from random weights. load_parameters_path names one");
  }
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
