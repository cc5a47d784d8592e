#include "weft/train/changes.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "weft/config/keys.h"

namespace weft {
namespace {

std::set<std::string_view> KeysThatMayChange() {
  std::set<std::string_view> keys{"steps",
                                  "num_epoch",
                                  "abort_on_nan_loss",
                                  "abort_on_inf_loss",
                                  "train_files",
                                  "dataset_type",
                                  "data_cache_dir",
                                  "tokenize_train_data",
                                  "tokenize_eval_data",
                                  "npy_dtype",
                                  "max_bad_records",
                                  "text_encoding",
                                  "tokenizer_path",
                                  "teacher",
                                  "eos_token_ids",
                                  "eval_files",
                                  "eval_interval",
                                  "eval_start_step",
                                  "eval_steps",
                                  "target_eval_loss",
                                  "eval_data_columns",
                                  "eval_per_device_batch_size",
                                  "learning_rate_schedule_steps"};
  keys.insert({"per_device_batch_size", "gradient_accumulation_steps"});  // Their product with the devices is compared.
  keys.insert({"eval_image_column", "eval_audio_column", "image_patches_per_row", "audio_chunks_per_row"});
  keys.insert({"tokenizer_type", "generate_padding_batch_train", "generate_padding_batch_eval",
               "mtp_eval_target_module", "use_tunix_gradient_accumulation"});  // As the accumulation itself may change.
  keys.insert({"reward_program", "reward_worker_timeout_seconds", "num_batches"});
  for (const char* group :
       {"Run", "Monitoring", "Precision and memory", "Hardware", "Sharding", "Data as MaxText names it", "Checkpoints",
        "Evaluating completions", "Served weights", "Inference benchmark", "Decoding", "Engine", "Serving", "Chat"}) {
    for (const std::string_view key : KeysOfGroup(group)) {
      if (!key.starts_with("diloco_")) keys.insert(key);
    }
  }
  for (const char* key :
       {"dtype", "weight_dtype", "logits_dot_in_fp32", "activations_in_float32", "cast_logits_to_fp32", "enable_diloco",
        "olmo_apply_ngram_filter", "load_parameters_path", "load_full_state_path"}) {
    keys.erase(key);
  }
  return keys;
}

}  // namespace

bool Change::KeepsTheJob() const {
  static const std::set<std::string_view> may_change = KeysThatMayChange();
  if (key == "dataset_type" && (before + now).find("synthetic") != std::string::npos) return false;
  return may_change.contains(key);
}

bool Change::RearrangesData() const { return !KeepsTheJob() && std::ranges::count(KeysOfGroup("Data"), key) > 0; }

std::vector<Change> Changes(const Config& before, const std::map<std::string, std::string>& now) {
  const auto values = before.Values();
  std::vector<Change> changes;
  for (const auto& [key, value] : now) {
    if (value != values.at(key)) changes.push_back({key, values.at(key), value});
  }
  return changes;
}

std::string Describe(const std::vector<Change>& changes) {
  Strings parts;
  for (const auto& [key, before, now] : changes)
    parts.push_back(fmt::format("{} was {} and is now {}", key, before, now));
  return fmt::format("{}", fmt::join(parts, "; "));
}

}  // namespace weft
