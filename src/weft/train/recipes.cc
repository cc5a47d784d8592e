#include "weft/train/recipes.h"

#include <algorithm>
#include <sstream>

#include "weft/base/pattern.h"
#include "weft/config/keys.h"
#include "weft/graph/scan.h"
#include "weft/lora/adapted_model.h"
#include "weft/nn/axes.h"
#include "weft/quant/sparsity.h"
#include "weft/train/media_columns.h"

namespace weft {
namespace {

bool VariesByGroup(std::string_view key) {
  return key == "opt_type" || key == "learning_rate" || key == "mu_dtype" || key.starts_with("adam_") ||
         key.starts_with("muon_");
}

// The config with a group's settings, which are the words after its pattern.
Config WithSettings(Config config, std::istream& words, const std::string& group) {
  for (std::string word; words >> word;) {
    const size_t equals = word.find('=');
    const Key* key = FindKey(word.substr(0, equals));
    Require<UsageError>(equals != std::string::npos && key != nullptr && VariesByGroup(key->name),
                        "optimizer_groups: \"{}\" has {}, but a group takes key=value for opt_type, learning_rate, "
                        "mu_dtype, and the adam_ and muon_ keys",
                        group, word);
    try {
      key->Set(config, ParseValue(word.substr(equals + 1)));
    } catch (const Error& error) {
      Fail<UsageError>("optimizer_groups: \"{}\": {}", group, error.what());
    }
  }
  return config;
}

// A projection, a router or a stack of experts.
bool IsHiddenMatrix(const Weight& weight) {
  const Axes& axes = weight.parameter.type().axes;
  return IsProjection(weight) || weight.name.ends_with("/gate/kernel") ||
         std::ranges::count(axes, axes::kEmbedExperts) > 0;
}

// As in MuonOptions. `apart` makes a fused kernel the matrices that it stands for.
std::string RolesOf(const Weight& weight, bool per_head, bool apart) {
  const Type& type = weight.parameter.type();
  const bool gathers_heads = weight.name.ends_with("out/kernel") || weight.name.ends_with("out_proj/kernel");
  std::string roles;
  for (int d = 0; d < type.rank(); ++d) {
    const std::string_view axis = type.axis(d);
    const bool counts = axis == kLayersAxis || axis == axes::kExperts ||
                        (apart && (axis == axes::kQkv || axis == axes::kActivations)) ||
                        (per_head && !gathers_heads && axis.ends_with("heads") && d + 1 < type.rank());
    const bool input = gathers_heads ? d + 1 < type.rank() : roles.find('i') == std::string::npos;
    roles += counts ? 'b' : input ? 'i' : 'o';
  }
  return roles;
}

Recipe RecipeOf(const Config& c, const Weight& weight, bool decays) {
  Recipe recipe{.is_parameter = c.lora_rank > 0 ? IsTrainedAdapter(weight.name) : weight.learned};
  if (c.opt_type == "sgd") return recipe;
  if (!c.mu_dtype.empty()) recipe.mu_dtype = ParseDType(c.mu_dtype);
  Require<UsageError>(c.adam_eps > 0 || c.adam_eps_root > 0, "adam_eps and adam_eps_root are both 0 for {}",
                      weight.name);
  const bool muon = c.opt_type == "muon";
  const bool speedrun = c.muon_type == "speedrun";
  if (!muon || !IsHiddenMatrix(weight)) {
    recipe.adamw = {c.adam_b1,        c.adam_b2, c.adam_eps, c.adam_eps_root, decays ? c.adam_weight_decay : 0,
                    muon && !speedrun};
    return recipe;
  }
  Require<UsageError>(speedrun || c.muon_beta_warmup_steps == 0, "muon_beta_warmup_steps needs muon_type=speedrun");
  recipe.muon = {.beta = c.muon_beta,
                 .beta_start = c.muon_beta_start,
                 .beta_warmup_steps = c.muon_beta_warmup_steps,
                 .corrects_bias = !speedrun,
                 .epsilon = c.adam_eps,
                 .weight_decay = c.muon_weight_decay,
                 .consistent_rms = c.muon_consistent_rms,
                 .dtype = speedrun || c.weight_dtype == "bfloat16" ? kBF16 : kF32,
                 .roles = RolesOf(weight, c.muon_per_head_qkv, !speedrun)};
  return recipe;
}

}  // namespace

std::vector<bool> Matching(std::string_view key, const Strings& patterns, const Weights& weights, Extent extent) {
  Strings names;
  for (const Weight& weight : weights) names.push_back(weight.name);
  std::vector<bool> matching(names.size());
  for (const std::string& pattern : patterns) {
    try {
      const std::vector<bool> matches = MatchNames(pattern, names, extent);
      for (size_t i = 0; i < names.size(); ++i) matching[i] = matching[i] || matches[i];
    } catch (const Error& error) {
      Fail<UsageError>("{}: {}", key, error.what());
    }
  }
  Require<UsageError>(patterns.empty() || std::ranges::count(matching, true) > 0,
                      "{} matches no weight. Their names are like {}; debug_sharding=true lists them", key,
                      weights[weights.size() / 2].name);
  return matching;
}

std::vector<bool> Trainable(const Config& config, const Weights& weights) {
  const Strings& mask = config.trainable_parameters_mask;
  std::vector<bool> trainable =
      mask.empty() ? std::vector(weights.size(), true) : Matching("trainable_parameters_mask", mask, weights);
  for (size_t i = 0; i < weights.size(); ++i) {
    trainable[i] = trainable[i] && weights[i].learned && !IsIdleEncoder(config, weights[i].name);
  }
  Require<UsageError>(std::ranges::count(trainable, true) > 0,
                      "trainable_parameters_mask matches only weights that are frozen. For a tower, set "
                      "freeze_vision_encoder_params=false or freeze_audio_encoder_params=false");
  Require<UsageError>(config.lora_rank > 0 || config.lora_weight_qtype.empty(),
                      "lora_weight_qtype freezes the weights, so it needs a lora_rank, such as 16");
  if (config.lora_rank == 0) return trainable;
  Require<UsageError>((!config.use_multimodal || config.freeze_vision_encoder_params) &&
                          (!config.use_audio || config.freeze_audio_encoder_params),
                      "LoRA adapts only the text model, so it needs freeze_vision_encoder_params and "
                      "freeze_audio_encoder_params left true");
  for (size_t i = 0; i < weights.size(); ++i) trainable[i] = trainable[i] && IsTrainedAdapter(weights[i].name);
  Require<UsageError>(std::ranges::count(trainable, true) > 0,
                      "LoRA trains only adapters, and trainable_parameters_mask matches none of them");
  return trainable;
}

OptimizerOptions OptimizerOf(const Config& config, const Weights& weights) {
  OptimizerOptions options{std::vector<Recipe>(weights.size()), config.gradient_clipping_threshold};
  if (config.skip_step_on_spikes) options.spikes = {config.skip_step_interval, config.skip_step_scaling_factor};
  const std::vector<bool> undecayed = Matching("adamw_mask", config.adamw_mask, weights);
  std::vector<bool> taken(weights.size());
  for (const std::string& group : config.optimizer_groups) {
    std::istringstream words(group);
    std::string pattern;
    words >> pattern;
    const std::vector<bool> members = Matching(fmt::format("optimizer_groups: \"{}\"", pattern), {pattern}, weights);
    const Config own = WithSettings(config, words, group);
    Require<UsageError>(config.learning_rate > 0 || own.learning_rate == 0,
                        "optimizer_groups: \"{}\" follows the schedule of learning_rate, so raise that above 0", group);
    const std::vector<bool> before = taken;
    for (size_t i = 0; i < weights.size(); ++i) {
      if (!members[i] || taken[i]) continue;
      taken[i] = true;
      options.recipes[i] = RecipeOf(own, weights[i], !undecayed[i]);
      if (config.learning_rate > 0) options.recipes[i].rate_factor = own.learning_rate / config.learning_rate;
    }
    Require<UsageError>(taken != before, "optimizer_groups: earlier groups have all the weights of \"{}\". Move it up",
                        group);
  }
  for (size_t i = 0; i < weights.size(); ++i) {
    if (!taken[i]) options.recipes[i] = RecipeOf(config, weights[i], !undecayed[i]);
  }
  return options;
}

}  // namespace weft
