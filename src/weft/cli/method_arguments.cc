#include "weft/cli/method_arguments.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "weft/base/log.h"
#include "weft/cli/model_arguments.h"
#include "weft/config/interpolate.h"
#include "weft/config/words.h"
#include "weft/config/yaml.h"
#include "weft/hardware/plugins.h"

namespace weft {
namespace {

// Each has its settings as "a=1|b=2". What follows from the data is chosen later.
struct Recipe {
  std::string_view command, key;
  std::string_view settings, with_lora, on_cpu;
};

constexpr std::string_view kEveryMethod =
    "checkpoint_period=100|max_num_checkpoints_to_keep=2|save_checkpoint_on_start=false";

// At these rates a weight takes many steps to reach the next bfloat16, which on most CPUs buys no speed anyway.
constexpr Recipe kRecipes[] = {
    {"sft", "use_sft", "learning_rate=2e-5|adam_weight_decay=0|sft_train_on_completion_only=true", "learning_rate=2e-4",
     "dtype=float32"},
    {"dpo", "use_dpo", "learning_rate=1e-6|adam_weight_decay=0", "learning_rate=2e-5", "dtype=float32"},
    {"rl", "use_grpo",
     "learning_rate=3e-6|adam_weight_decay=0|adam_b2=0.99|gradient_clipping_threshold=0.1|batch_size=2|"
     "num_generations=8|decode_sampling_temperature=0.9|decode_sampling_top_k=50|checkpoint_period=10",
     "learning_rate=3e-5"},
    {"distill", "use_distillation", "learning_rate=2e-4|sft_train_on_completion_only=true"},
};

// They count as set, so that the run's config.yml gives the same run to any command.
Strings Apply(const Recipe& recipe, Config& config) {
  const bool lora = config.lora_rank > 0 || !config.lora_restore_path.empty();
  const bool cpu = config.hardware.empty() ? !IsPresent("gpu") && !IsPresent("tpu") : config.hardware == "cpu";
  const std::string name = "run_name=" + std::string(recipe.command);
  Strings applied;
  for (const std::string_view list : {std::string_view(name), lora ? recipe.with_lora : "", recipe.settings,
                                      cpu ? recipe.on_cpu : "", kEveryMethod}) {
    for (const std::string_view setting : Words(list)) {
      const std::string key(setting.substr(0, setting.find('=')));
      if (key.empty() || config.IsSet(key)) continue;
      config.Choose(key, setting.substr(key.size() + 1));
      config.set_keys.insert(key);
      applied.emplace_back(setting);
    }
  }
  return applied;
}

}  // namespace

bool IsMethod(std::string_view command) { return std::ranges::count(kRecipes, command, &Recipe::command) > 0; }

TrainArguments ReadTrainArguments(std::string_view command, std::span<const std::string> args) {
  if (!IsMethod(command)) return {LoadConfig(command, args), {args.begin(), args.end()}};
  const Recipe& recipe = *std::ranges::find(kRecipes, command, &Recipe::command);
  const bool named = NamesModel(args);
  Strings settings(args.begin() + (named ? 1 : 0), args.end());
  settings.push_back(fmt::format("{}=true", recipe.key));
  if (named) settings.push_back("load_parameters_path=" + QuoteYaml(EscapeReferences(args[0])));
  Config config = LoadConfig(command, settings);
  if (const Strings applied = Apply(recipe, config); !applied.empty()) {
    Log("Chosen for {}: {}", command, fmt::join(applied, " "));
    settings.insert(settings.end(), applied.begin(), applied.end());
  }
  return {config, settings};
}

void CheckStart(const Config& config) {
  Require<UsageError>(!config.checkpoint_is_quantized && config.save_quantized_params_path.empty(),
                      "training neither reads nor writes quantized weights: leave checkpoint_is_quantized and "
                      "save_quantized_params_path to weft decode, serve and eval");
  const bool tunes = !config.use_distillation && (config.use_sft || config.use_dpo);
  if (tunes && config.load_parameters_path.empty() && config.load_full_state_path.empty()) {
    Log("warning: no model is named, so training starts from random weights. load_parameters_path names one");
  }
}

}  // namespace weft
