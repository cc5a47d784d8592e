#include "weft/cli/method_arguments.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "weft/base/log.h"
#include "weft/cli/model_arguments.h"
#include "weft/config/interpolate.h"
#include "weft/config/words.h"
#include "weft/config/yaml.h"

namespace weft {
namespace {

// What follows from the data or the machine is chosen later.
struct Recipe {
  std::string_view command, key;
  std::string_view rate, lora_rate;
  std::string_view settings;  // As "a=1|b=2".
};

constexpr std::string_view kEveryMethod =
    "checkpoint_period=100|max_num_checkpoints_to_keep=2|save_checkpoint_on_start=false";
constexpr Recipe kRecipes[] = {
    {"sft", "use_sft", "2e-5", "2e-4", "adam_weight_decay=0|sft_train_on_completion_only=true"},
    {"dpo", "use_dpo", "1e-6", "2e-5", "adam_weight_decay=0"},
    {"rl", "use_grpo", "3e-6", "3e-5",
     "adam_weight_decay=0|adam_b2=0.99|gradient_clipping_threshold=0.1|batch_size=2|num_generations=8|"
     "decode_sampling_temperature=0.9|decode_sampling_top_k=50|checkpoint_period=10"},
    {"distill", "use_distillation", "2e-4", "2e-4", "sft_train_on_completion_only=true"},
};

// They count as set, so that the run's config.yml gives the same run to any command.
Strings Apply(const Recipe& recipe, Config& config) {
  const bool lora = config.lora_rank > 0 || !config.lora_restore_path.empty();
  const std::string all =
      fmt::format("learning_rate={}|{}|{}", lora ? recipe.lora_rate : recipe.rate, recipe.settings, kEveryMethod);
  Strings applied;
  for (const std::string_view setting : Words(all)) {
    const size_t equals = setting.find('=');
    if (equals >= setting.size() - 1 || setting.empty()) continue;
    const std::string key(setting.substr(0, equals));
    if (config.IsSet(key)) continue;
    config.Choose(key, setting.substr(equals + 1));
    config.set_keys.insert(key);
    applied.emplace_back(setting);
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
  if (!config.IsSet("run_name")) settings.push_back("run_name=" + config.run_name);
  return {config, settings};
}

}  // namespace weft
