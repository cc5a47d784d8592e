#include "weft/config/data_keys.h"

#include <algorithm>
#include <utility>

#include "weft/config/keys.h"

namespace weft {
namespace {

// Keys that say which dataset_type is meant, in order of precedence.
constexpr std::pair<std::string_view, std::string_view> kTellingKeys[] = {
    {"train_files", "text"},
    {"grain_train_files", "grain"},
    {"grain_train_mixture_config_path", "grain"},
    {"olmo_index_path", "olmo_grain"},
    {"hf_path", "hf"},
    {"grain_eval_files", "grain"},
};

bool Given(const Config& config, std::string_view name) {
  const Key& key = *FindKey(name);
  return key.Get(config) != key.Default();
}

std::string_view FirstGiven(const Config& config, std::initializer_list<std::string_view> keys) {
  const auto* found = std::ranges::find_if(keys, [&](std::string_view key) { return Given(config, key); });
  return found == keys.end() ? "" : *found;
}

// The key that names a data set with splits.
std::string_view DatasetKey(const Config& c) {
  const bool grain = c.dataset_type == "grain";
  if (c.dataset_type == "hf" || (grain && c.grain_file_type == "parquet")) return FirstGiven(c, {"hf_path"});
  const bool tfds = c.dataset_type == "tfds" || c.dataset_type == "c4_mlperf";
  return tfds || (grain && c.grain_file_type == "tfrecord") ? FirstGiven(c, {"dataset_path"}) : "";
}

}  // namespace

std::string_view ImpliedDatasetType(const Config& config) {
  for (const auto& [key, type] : kTellingKeys) {
    if (Given(config, key)) return type;
  }
  return !config.eval_files.empty() && config.dataset_path.empty() ? "text" : "";
}

std::string_view TrainDataKey(const Config& c) {
  if (!c.train_files.empty()) return "train_files";
  if (c.dataset_type == "olmo_grain") return FirstGiven(c, {"olmo_index_path"});
  const std::string_view files = FirstGiven(c, {"grain_train_files", "grain_train_mixture_config_path"});
  return c.dataset_type == "grain" && !files.empty() ? files : DatasetKey(c);
}

std::string_view EvalDataKey(const Config& c) {
  if (!c.eval_files.empty()) return "eval_files";
  if (c.eval_fraction > 0) return TrainDataKey(c);
  if (c.dataset_type == "grain" && !c.grain_eval_files.empty()) return "grain_eval_files";
  // A data set need not have a split to evaluate on, so it is only looked for when asked.
  const std::string_view key = DatasetKey(c);
  const bool named = key == "hf_path" && !FirstGiven(c, {"hf_eval_files", "hf_eval_split"}).empty();
  return named || (c.eval_interval > 0 && c.dataset_type != "hf") ? key : "";
}

bool ReadsExamples(const Config& c) { return c.use_sft || c.use_dpo || c.use_distillation; }

std::vector<std::string_view> UnreadDataKeys(const Config& config) {
  std::vector<std::string_view> unread;
  for (const auto& [key, type] : kTellingKeys) {
    if (config.IsSet(key) && type != "text" && key != TrainDataKey(config) && key != EvalDataKey(config)) {
      unread.push_back(key);
    }
  }
  return unread;
}

void ImplyPacking(Config& config) {
  const std::string_view key = TrainDataKey(config);
  if (key.empty() || key == "train_files" || key == "olmo_index_path") return;
  const bool stream = config.dataset_type == "c4_mlperf" && config.packing;
  if (!config.IsSet("grain_packing_type")) config.grain_packing_type = stream ? "concat_then_split" : "first_fit";
  if (!config.IsSet("use_truncation")) config.use_truncation = config.dataset_type != "c4_mlperf";
  if (!config.IsSet("reset_attention_mask") && stream && config.grain_packing_type == "concat_then_split") {
    config.reset_attention_mask = false;
  }
}

}  // namespace weft
