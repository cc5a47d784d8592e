#include "weft/train/run_folder.h"

#include <fmt/ranges.h>

#include <random>
#include <set>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/checkpoint/checkpoint.h"
#include "weft/cluster/agree.h"
#include "weft/config/keys.h"
#include "weft/sharding/mesh_config.h"
#include "weft/sharding/strategy.h"
#include "weft/train/global_batch.h"

namespace weft {
namespace {

constexpr std::array kBatchKeys{"per_device_batch_size", "gradient_accumulation_steps"};

// Keys that say how long a run is, where its inputs lie (their content is compared), or how it is run and watched.
std::set<std::string_view> KeysThatMayChange() {
  std::set<std::string_view> keys{"steps",
                                  "num_epoch",
                                  "abort_on_nan_loss",
                                  "abort_on_inf_loss",
                                  "train_files",
                                  "text_encoding",
                                  "tokenizer_path",
                                  "eval_files",
                                  "eval_interval",
                                  "eval_start_step",
                                  "eval_steps",
                                  "target_eval_loss",
                                  "eval_data_columns",
                                  "eval_per_device_batch_size",
                                  "learning_rate_schedule_steps"};
  keys.insert(kBatchKeys.begin(), kBatchKeys.end());  // Their product with the devices is compared.
  for (const char* group :
       {"Run", "Precision and memory", "Hardware", "Sharding", "Checkpoints", "Decoding", "Chat", "Serving"}) {
    for (const std::string_view key : KeysOfGroup(group)) {
      if (!key.starts_with("diloco_")) keys.insert(key);
    }
  }
  for (const char* key : {"dtype", "weight_dtype", "logits_dot_in_fp32", "enable_diloco", "load_parameters_path"}) {
    keys.erase(key);
  }
  return keys;
}

int64_t Replicas(const Config& config) { return config.enable_diloco ? MeshOf(config).Size(kDilocoAxis) : 1; }

}  // namespace

RunFolder::RunFolder(Path path) : path_(std::move(path)), made_(cluster::IsFirst() && !exists(path_)) {
  if (!cluster::IsFirst()) return;
  MakeFolder(path_);
  Require<UsageError>(lock_.emplace(path_, File::Mode::kRead).TryLock(),
                      "another weft is training in {}. Wait for it, or name a new run with run_name=NAME",
                      path_.string());
  std::error_code ignored;
  remove_all(scratch(), ignored);
}

RunFolder::RunFolder(const Config& config) : RunFolder(config.RunFolder()) {
  const std::optional<Path> latest = cluster::IsFirst() ? LatestCheckpoint(path_ / "checkpoints") : std::nullopt;
  if (latest && !config.enable_checkpointing) RefuseOtherJob("it has checkpoints, and enable_checkpointing is false");
  if (cluster::Size() > 1 && config.enable_checkpointing) RequireShared();
  checkpoint_ = cluster::Broadcast(latest.value_or("").string());
  if (checkpoint_.empty()) return;
  manifest_ = ReadManifest(checkpoint_);
  resumed_ = Pretrained::Open(checkpoint_);
}

RunFolder::~RunFolder() {
  std::error_code ignored;
  if (lock_) remove_all(scratch(), ignored);
  if (made_) std::filesystem::remove(path_, ignored);  // Only if it is empty.
}

// Found now, and not when the first checkpoint comes out in halves.
void RunFolder::RequireShared() const {
  const Path mark = scratch() / cluster::Broadcast(fmt::format("seen-{}", std::random_device()()));
  if (cluster::IsFirst()) MakeFolder(mark);
  cluster::Barrier();
  cluster::Together([&] {
    Require(exists(mark), "{} is not the folder that rank 0 sees. Put base_output_directory on a disk that all share",
            absolute(path_).string());
  });
}

void RunFolder::RefuseOtherJob(std::string_view difference) const {
  Fail<UsageError>(
      "{} holds a different job: {}. To start a new run, name it with run_name=NAME (add load_parameters_path={} to "
      "begin from these weights). To go on with the old one, repeat its command",
      path_.string(), difference, path_.string());
}

void RunFolder::RequireSameConfig(const Config& config) const {
  const std::set<std::string_view> may_change = KeysThatMayChange();
  const auto before = resumed_->config().Values();
  std::vector<std::string> differences;
  for (const auto& [key, value] : config.Values()) {
    if (value != before.at(key) && !may_change.contains(key)) {
      differences.push_back(fmt::format("{} was {} and is now {}", key, before.at(key), value));
    }
  }
  if (!differences.empty()) RefuseOtherJob(fmt::format("{}", fmt::join(differences, "; ")));
}

int64_t RunFolder::StepRows(const Config& config) const {
  if (!resumed_) return config.StepRows();
  return manifest_.step_rows > 0 ? manifest_.step_rows : resumed_->config().StepRows();
}

void RunFolder::ContinueBatch(Config& config) {
  const Config& before = resumed_->config();
  for (const char* key : kBatchKeys) asked_[key] = FindKey(key)->Get(config);
  const int64_t rows = StepRows(config);
  if (config.StepRows() == rows) return;
  const auto describe = [](const Config& c) {
    return fmt::format("per_device_batch_size={} gradient_accumulation_steps={}", c.per_device_batch_size,
                       c.gradient_accumulation_steps);
  };
  if (describe(config) != describe(before)) {
    RefuseOtherJob(fmt::format("a step had {} rows ({}) and now has {} ({})", rows, describe(before), config.StepRows(),
                               describe(config)));
  }
  KeepGlobalBatch(config, rows);
  Log("note: to keep the run's {} rows a step on {} device{}, it goes on with {}{}", rows, config.device_count,
      config.device_count == 1 ? "" : "s", describe(config),
      config.StepRows() > rows ? fmt::format(", and {} rows of padding", config.StepRows() - rows) : "");
}

void RunFolder::Continue(Config& config) {
  Adopt(config, resumed_->config(), {kBatchKeys.begin(), kBatchKeys.end()});
  if (config.dataset_type != "synthetic") Adopt(config, resumed_->config(), {"vocab_size", "max_target_length"});
  RequireSameConfig(config);
  if (Replicas(config) != manifest_.replicas) {
    RefuseOtherJob(fmt::format("it has {} DiLoCo replicas, each with its own state, and this mesh has {}",
                               manifest_.replicas, Replicas(config)));
  }
  ContinueBatch(config);
  if (config.enable_rampup_batch_size && config.per_device_batch_size != resumed_->config().per_device_batch_size) {
    RefuseOtherJob(fmt::format("its batch ramps up to per_device_batch_size={}, so it needs as many devices as it had",
                               resumed_->config().per_device_batch_size));
  }
}

void RunFolder::RequireSameInputs(const std::map<std::string, std::string>& fingerprints) const {
  for (const auto& [name, fingerprint] : manifest_.fingerprints) {
    if (!fingerprints.contains(name) || fingerprints.at(name) != fingerprint) {
      RefuseOtherJob(fmt::format("the content of {} is not what it was trained on", name));
    }
  }
}

void RunFolder::Restore(const TrainState& state) const {
  LoadParams(checkpoint_, state.weights);
  LoadOptimizer(checkpoint_, state.optimizer);
}

void RunFolder::Save(const Config& config, Manifest manifest, const TrainState& state,
                     const std::optional<Tokenizer>& tokenizer) const {
  manifest.config = asked_;
  manifest.config.merge(config.Values());
  manifest.step_rows = StepRows(config);
  manifest.replicas = Replicas(config);
  const auto add_tokenizer = [&](const Path& folder) {
    if (tokenizer) tokenizer->Save(folder);
  };
  SaveCheckpoint(path_ / "checkpoints", manifest, state.weights, state.optimizer, add_tokenizer,
                 config.max_num_checkpoints_to_keep);
  Log("Saved {}", (path_ / "checkpoints" / std::to_string(manifest.step)).string());
}

}  // namespace weft
