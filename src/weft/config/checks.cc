#include "weft/config/checks.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <ranges>
#include <set>
#include <utility>

#include "weft/config/axis_rules.h"
#include "weft/config/data_keys.h"
#include "weft/config/keys.h"
#include "weft/config/media_shapes.h"
#include "weft/config/words.h"

namespace weft {
namespace {

struct Checker {
  std::vector<Conflict> conflicts;

  template <class... Args>
  void RefuseIf(bool wrong, std::string_view keys, fmt::format_string<Args...> message, Args&&... args) {
    if (wrong) conflicts.push_back({keys, fmt::format(message, std::forward<Args>(args)...)});
  }

  template <class... Args>
  void WarnIf(bool odd, fmt::format_string<Args...> message, Args&&... args) {
    if (odd) conflicts.push_back({"", fmt::format(message, std::forward<Args>(args)...), false});
  }
};

bool IsCount(std::string_view text) {
  return !text.empty() && text.size() <= 9 && text.find_first_not_of("0123456789") == text.npos;
}

void CheckRun(const Config& c, Checker& check) {
  check.RefuseIf(c.run_name == "." || c.run_name == ".." || c.run_name.find_first_of("/\n") != std::string::npos,
                 "run_name", "run_name must be a plain folder name; put the rest of the path in base_output_directory");
  check.WarnIf(c.profiler == "nsys", "profiler=nsys marks no range of steps; run nsys profile without --capture-range");
}

void CheckModel(const Config& c, Checker& check) {
  check.RefuseIf(!std::has_single_bit(static_cast<uint64_t>(c.global_parameter_scale)), "global_parameter_scale",
                 "global_parameter_scale is {}, and must be a power of two", c.global_parameter_scale);
  check.RefuseIf(c.base_num_query_heads % c.base_num_kv_heads != 0, "base_num_query_heads|base_num_kv_heads",
                 "base_num_query_heads ({}) must be a multiple of base_num_kv_heads ({})", c.base_num_query_heads,
                 c.base_num_kv_heads);
  check.RefuseIf(c.head_dim % 2 != 0, "head_dim", "head_dim is {}, and must be even: RoPE rotates pairs", c.head_dim);
  check.RefuseIf(c.rope_min_timescale > c.rope_max_timescale, "rope_min_timescale|rope_max_timescale",
                 "rope_min_timescale ({}) must not be above rope_max_timescale ({})", c.rope_min_timescale,
                 c.rope_max_timescale);
  check.RefuseIf(c.model_call_mode == "inference" && c.mtp_num_layers > 0, "model_call_mode|mtp_num_layers",
                 "mtp_num_layers is for training, so model_call_mode=inference needs it to be 0");
  check.WarnIf(
      c.decoder_block == "deepseek4" && c.rope_type != "yarn" && c.IsSet("original_max_position_embeddings"),
      "original_max_position_embeddings has no effect without rope_type=yarn, which the published DeepSeek V4 has");
  check.WarnIf(c.use_random_routing, "use_random_routing is for measuring speed: the router chooses nothing");
  for (const std::string& id : c.eos_token_ids) {
    check.RefuseIf(!IsCount(id), "eos_token_ids", "eos_token_ids has {}, and takes the numbers of tokens", id);
  }
}

void CheckRemat(const Config& c, Checker& check) {
  bool offloads = c.remat_policy.ends_with("_offloaded");
  for (const std::string_view name : CustomRematKeys()) {
    const Key& key = *FindKey(name);
    check.WarnIf(c.remat_policy != "custom" && key.Get(c) != key.Default(),
                 "{} has no effect without remat_policy=custom", name);
    offloads |= c.remat_policy == "custom" && key.Get(c) == QuoteYaml("offload");
  }
  check.WarnIf(offloads && (c.ici_pipeline_parallelism != 1 || c.dcn_pipeline_parallelism != 1),
               "in a pipeline, what remat_policy={} would offload stays on the device", c.remat_policy);
}

void CheckQuantization(const Config& c, Checker& check) {
  const std::string& name = c.quantization;
  check.RefuseIf(name == "intmp" && c.quant_cfg_path.empty(), "quantization|quant_cfg_path",
                 "quantization=intmp needs quant_cfg_path, a JSON file of each projection's bits");
  check.RefuseIf(c.weight_sparsity_n > c.weight_sparsity_m || (c.weight_sparsity_n == 0 && c.weight_sparsity_m > 0),
                 "weight_sparsity_n|weight_sparsity_m",
                 "weight_sparsity_n ({}) must be from 1 to weight_sparsity_m ({}); set both, as in 2 and 4, or neither",
                 c.weight_sparsity_n, c.weight_sparsity_m);
  const auto warn_unless = [&](bool used, std::string_view key, std::string_view needs) {
    check.WarnIf(!used && FindKey(key)->Get(c) != FindKey(key)->Default(), "{} has no effect without {}", key, needs);
  };
  warn_unless(name == "intmp", "quant_cfg_path", "quantization=intmp");
  warn_unless(name == "int8" && !c.use_qwix_quantization, "quantization_local_shard_count", "AQT's int8");
  warn_unless(name.starts_with("jax_mx"), "jax_mx_gradient_mode", "quantization=jax_mxfp8 or jax_mxfp4");
  for (const char* key : {"weight_sparsity_start_step", "weight_sparsity_update_step"}) {
    warn_unless(c.weight_sparsity_n > 0, key, "weight_sparsity_n");
  }
  for (const std::string operand : {"weight", "act", "bwd"}) {
    warn_unless(name == "fp8_full", operand + "_quantization_calibration_method", "quantization=fp8_full");
  }
}

void CheckLora(const Config& c, Checker& check) {
  const bool on = c.lora_rank > 0 || !c.lora_restore_path.empty();
  check.RefuseIf(c.enable_lora && !on, "enable_lora|lora_rank", "enable_lora needs a lora_rank, such as 16");
  check.WarnIf(!on && (c.lora_alpha > 0 || !c.lora_module_path.empty()),
               "lora_alpha and lora_module_path have no effect without lora_rank");
  check.WarnIf(c.lora_tile_size > 0 && c.lora_weight_qtype.empty(),
               "lora_tile_size has no effect without lora_weight_qtype");
}

void CheckAxisNames(std::string_view key, const Strings& axes, Checker& check) {
  const std::vector<std::string_view> known = MeshAxisNames();
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    check.RefuseIf(std::ranges::count(known, *axis) == 0, key, "{} has {}, which is not a mesh axis{}", key,
                   Yaml::Scalar(*axis).Show(), DidYouMean(*axis, known));
    check.RefuseIf(std::count(axes.begin(), axis, *axis) == 1, key, "{} has {} twice in one list", key, *axis);
  }
}

void CheckSharding(const Config& c, Checker& check) {
  CheckAxisNames("mesh_axes", c.mesh_axes, check);
  CheckAxisNames("data_sharding", c.data_sharding, check);
  std::set<std::string> unused;
  std::set<std::string> without_rule;
  for (const AxisRule& rule : DefaultAxisRules()) without_rule.insert(rule.logical);
  for (const AxisRule& rule : c.logical_axis_rules) {
    without_rule.erase(rule.logical);
    if (IsLogicalAxis(rule.logical)) {
      CheckAxisNames("logical_axis_rules", rule.physical, check);
    } else if (!rule.physical.empty()) {
      unused.insert(rule.logical);
    }
  }
  check.WarnIf(!unused.empty(), "no layer has these logical axes, so their rules have no effect: {}{}",
               fmt::join(unused | std::views::take(5), ", "), unused.size() > 5 ? ", ..." : "");
  check.WarnIf(!without_rule.empty(), "logical_axis_rules replaces the defaults, and leaves these uncut: {}",
               fmt::join(without_rule, ", "));
  for (const std::string_view key : {"mesh_axes", "logical_axis_rules", "data_sharding"}) {
    check.WarnIf(!c.custom_mesh_and_rule.empty() && c.IsSet(key), "custom_mesh_and_rule replaces the given {}", key);
  }
}

void CheckData(const Config& c, Checker& check) {
  const bool synthetic = c.dataset_type == "synthetic";
  check.RefuseIf(synthetic && !(c.train_files.empty() && c.eval_files.empty()), "dataset_type|train_files|eval_files",
                 "dataset_type=synthetic would ignore train_files and eval_files; remove it, or set dataset_type=text");
  check.RefuseIf(synthetic && c.document_start_token >= 0, "document_start_token|dataset_type",
                 "document_start_token would have no effect on synthetic data; it is for .bin shards");
  check.RefuseIf(c.eval_interval > 0 && synthetic && c.eval_steps <= 0, "eval_interval|dataset_type|eval_steps",
                 "eval_interval needs eval_steps above 0, since synthetic data has no end");
  check.RefuseIf(c.eval_interval > 0 && !synthetic && !c.use_grpo && EvalDataKey(c).empty(),
                 "eval_interval|dataset_type|eval_files",
                 "eval_interval is {}, but there is nothing to evaluate on; set eval_files", c.eval_interval);
  check.RefuseIf(!synthetic && c.dataset_type != "text" && !c.train_files.empty(), "dataset_type|train_files",
                 "dataset_type={} would ignore train_files; remove one of them", c.dataset_type);
  check.RefuseIf(!c.grain_train_files.empty() && !c.grain_train_mixture_config_path.empty(),
                 "grain_train_files|grain_train_mixture_config_path",
                 "grain_train_mixture_config_path would replace grain_train_files; remove one of them");
  check.RefuseIf(c.olmo_path_remap_from.empty() != c.olmo_path_remap_to.empty(),
                 "olmo_path_remap_from|olmo_path_remap_to",
                 "set both olmo_path_remap_from and olmo_path_remap_to, or neither");
  const bool joins = c.packing && c.grain_packing_type == "concat_then_split";
  check.RefuseIf(!c.reset_attention_mask && !joins, "reset_attention_mask|grain_packing_type|packing",
                 "reset_attention_mask=false needs packing=true and grain_packing_type=concat_then_split");
  check.RefuseIf(!c.reset_attention_mask && c.max_segments_per_seq != -1, "max_segments_per_seq|reset_attention_mask",
                 "max_segments_per_seq would have no effect, as with reset_attention_mask=false a row is one segment");
  check.RefuseIf(c.generate_padding_batch_eval && c.eval_interval > 0 && c.eval_steps <= 0,
                 "generate_padding_batch_eval|eval_steps",
                 "generate_padding_batch_eval needs eval_steps above 0, since padding has no end");
  for (const std::string_view key : UnreadDataKeys(c)) {
    check.WarnIf(true, "{} has no effect with dataset_type={}", key, c.dataset_type);
  }
}

void CheckPostTraining(const Config& c, Checker& check) {
  // A student may be distilled on conversations, as MaxText's files do with use_sft.
  check.RefuseIf(
      std::ranges::count(std::array{c.use_sft || c.use_distillation, c.use_dpo, c.use_grpo}, true) > 1,
      "use_sft|use_dpo|use_grpo|use_distillation",
      "a run has one method, and this config selects several of use_sft, use_dpo, use_grpo and use_distillation");
  check.RefuseIf(!c.objective.empty() && (c.use_dpo || c.use_grpo || c.use_distillation),
                 "objective|use_dpo|use_grpo|use_distillation",
                 "objective takes the place of the loss of pre-training or use_sft, and this run has another method");
  check.RefuseIf(!c.objective.empty() && c.z_loss_multiplier > 0, "objective|z_loss_multiplier",
                 "z_loss_multiplier is part of the loss whose place objective takes; remove it");
  check.RefuseIf(!c.cast_logits_to_fp32 && (c.use_dpo || c.use_grpo || c.use_distillation || !c.objective.empty()),
                 "cast_logits_to_fp32", "cast_logits_to_fp32=false is only for the loss of pre-training or use_sft");
  check.RefuseIf(
      c.use_tunix_gradient_accumulation && c.use_grpo, "use_tunix_gradient_accumulation|use_grpo",
      "use_tunix_gradient_accumulation does not go with use_grpo, where loss_agg_mode says what weighs alike");
  check.WarnIf(
      c.use_tunix_gradient_accumulation && c.gradient_accumulation_steps > 1,
      "with use_tunix_gradient_accumulation the loss depends on how a step is split; false weighs all tokens alike");
  check.RefuseIf(!c.formatting_func_path.empty() && (c.use_dpo || c.use_grpo || HasEncoders(c)), "formatting_func_path",
                 "formatting_func_path makes conversations of text alone, which are for use_sft and distillation");
  check.WarnIf(!c.formatting_func_path.empty() && !ReadsExamples(c),
               "formatting_func_path has no effect without use_sft");
  check.RefuseIf(c.formatting_func_path.empty() && !c.formatting_func_kwargs.empty(), "formatting_func_kwargs",
                 "formatting_func_kwargs needs formatting_func_path");
  const auto warn_of = [&](std::string_view group, bool used, std::string_view need) {
    for (const std::string_view name : KeysOfGroup(group)) {
      const bool changed = FindKey(name)->Get(c) != FindKey(name)->Default();
      check.WarnIf(!used && changed, "{} has no effect without {}", name, need);
    }
  };
  warn_of("Preferences", c.use_dpo, "use_dpo");
  warn_of("Rewards", c.use_grpo, "use_grpo");
  warn_of("Evaluating completions", c.use_grpo, "use_grpo");
  warn_of("Hardware: Rollouts", c.use_grpo, "use_grpo");
  check.WarnIf(c.eval_corr_lst && !c.eval_make_lst, "eval_corr_lst has no effect without eval_make_lst");
  check.WarnIf(!c.use_agentic_rollout && (c.IsSet("max_rollout_turns") || !c.degenerate_group_masking),
               "max_rollout_turns and degenerate_group_masking have no effect without use_agentic_rollout");
  check.WarnIf(!c.use_grpo && c.IsSet("batch_size"),
               "batch_size has no effect without use_grpo; a step's rows are per_device_batch_size");
  warn_of("Distillation", c.use_distillation, "a teacher");
  check.WarnIf(!c.use_dpo && c.max_prompt_length > 0, "max_prompt_length has no effect without use_dpo");
  check.WarnIf(!ReadsExamples(c) && c.sft_train_on_completion_only,
               "sft_train_on_completion_only has no effect without use_sft");
  check.RefuseIf(
      !ReadsExamples(c) && !c.use_grpo && std::max(c.train_data_columns.size(), c.eval_data_columns.size()) > 1,
      "train_data_columns|eval_data_columns",
      "train_data_columns and eval_data_columns cannot be several columns: pre-training reads one, and more are for "
      "use_sft and use_dpo");
  check.RefuseIf(c.use_dpo && c.dataset_type == "synthetic", "use_dpo|dataset_type",
                 "use_dpo needs pairs, and dataset_type=synthetic has none");
  check.RefuseIf(c.use_dpo && !c.target_length_schedule.empty(), "use_dpo|target_length_schedule",
                 "target_length_schedule would cut the pairs of use_dpo apart; remove it");
  check.RefuseIf(c.eval_fraction > 0 && (!c.eval_files.empty() || c.dataset_type == "synthetic"),
                 "eval_fraction|eval_files|dataset_type",
                 "eval_fraction works with neither eval_files nor dataset_type=synthetic; remove one");
}

void CheckCurriculum(const Config& c, Checker& check) {
  for (const std::string& item : c.target_length_schedule) {
    const int64_t length = IsCount(item) ? std::stoll(item) : 0;
    check.RefuseIf(length == 0 || c.max_target_length % length != 0, "target_length_schedule|max_target_length",
                   "target_length_schedule has {}, and takes lengths that divide max_target_length ({})", item,
                   c.max_target_length);
  }
  check.RefuseIf(c.window_warmup_start > c.max_target_length, "window_warmup_start|max_target_length",
                 "window_warmup_start ({}) must not be above max_target_length ({})", c.window_warmup_start,
                 c.max_target_length);
  check.WarnIf(c.window_warmup_start == 0 && c.window_warmup_fraction != 1,
               "window_warmup_fraction has no effect without window_warmup_start");
}

void CheckOptimizer(const Config& c, Checker& check) {
  check.RefuseIf(c.TotalSteps() == -1, "steps|learning_rate_schedule_steps",
                 "steps and learning_rate_schedule_steps are both -1; set one of them");
  check.RefuseIf(c.lr_schedule_type != "cosine" && c.warmup_steps_fraction + c.wsd_decay_steps_fraction > 1,
                 "warmup_steps_fraction|wsd_decay_steps_fraction|lr_schedule_type",
                 "warmup_steps_fraction ({}) and wsd_decay_steps_fraction ({}) must not add up to more than 1",
                 c.warmup_steps_fraction, c.wsd_decay_steps_fraction);
  check.RefuseIf(c.opt_type != "sgd" && c.adam_eps == 0 && c.adam_eps_root == 0, "adam_eps|adam_eps_root|opt_type",
                 "adam_eps and adam_eps_root are both 0, so a zero gradient would give NaN; raise one");
  const double stages = (c.per_device_batch_size - c.per_device_batch_size_start) / c.per_device_batch_size_increment;
  check.RefuseIf(c.enable_rampup_batch_size && (stages < 0.5 || std::abs(stages - std::round(stages)) > 1e-6),
                 "enable_rampup_batch_size|per_device_batch_size|per_device_batch_size_start",
                 "per_device_batch_size ({}) must be above per_device_batch_size_start ({}) by a multiple of "
                 "per_device_batch_size_increment ({})",
                 c.per_device_batch_size, c.per_device_batch_size_start, c.per_device_batch_size_increment);
  check.RefuseIf(c.enable_rampup_batch_size && (c.enable_diloco || c.reuse_example_batch),
                 "enable_rampup_batch_size|enable_diloco|reuse_example_batch",
                 "enable_rampup_batch_size works with neither enable_diloco nor reuse_example_batch; turn one off");
  const bool trains = c.dataset_type == "synthetic" || !TrainDataKey(c).empty();
  check.WarnIf(trains && c.weight_dtype == "float16" && c.opt_type != "sgd",
               "with weight_dtype=float16 Adam's moments underflow, and its steps go wrong; train in float32");
  check.WarnIf(c.IsSet("steps") && c.ScheduleSteps() < c.TotalSteps(),
               "the learning rate is 0 from step {} on, because learning_rate_schedule_steps is below steps",
               c.ScheduleSteps());
}

void CheckSampling(const Config& c, Checker& check) {
  const std::string& strategy = c.decode_sampling_strategy;
  const bool nucleus = strategy == "nucleus" || strategy == "composite";
  const bool top_k = strategy == "topk" || strategy == "composite";
  check.RefuseIf(nucleus && c.decode_sampling_nucleus_p <= 0, "decode_sampling_strategy|decode_sampling_nucleus_p",
                 "decode_sampling_strategy={} needs decode_sampling_nucleus_p above 0, such as 0.9", strategy);
  check.RefuseIf(top_k && c.decode_sampling_top_k == 0, "decode_sampling_strategy|decode_sampling_top_k",
                 "decode_sampling_strategy={} needs decode_sampling_top_k above 0, such as 40", strategy);
  const auto warn_if_unused = [&](std::string_view key, bool unused, std::string_view fix) {
    check.WarnIf(unused && c.IsSet(key), "{} has no effect with decode_sampling_strategy={}; choose {}", key, strategy,
                 fix);
  };
  warn_if_unused("decode_sampling_temperature", strategy == "greedy" && c.decode_sampling_temperature != 1, "weighted");
  warn_if_unused("decode_sampling_nucleus_p", !nucleus && c.decode_sampling_nucleus_p > 0, "nucleus or composite");
  warn_if_unused("decode_sampling_top_k", !top_k && c.decode_sampling_top_k > 0, "topk or composite");
}

}  // namespace

std::vector<std::string_view> CustomRematKeys() {
  std::vector<std::string_view> names;
  for (const Key& key : Keys()) {
    if (Contains(key.rule.choices, "offload")) names.push_back(key.name);
  }
  return names;
}

std::vector<Conflict> FindConflicts(const Config& config) {
  Checker check;
  for (const auto part : {CheckRun, CheckModel, CheckRemat, CheckQuantization, CheckLora, CheckSharding, CheckData,
                          CheckPostTraining, CheckCurriculum, CheckOptimizer, CheckSampling}) {
    part(config, check);
  }
  return std::move(check.conflicts);
}

}  // namespace weft
