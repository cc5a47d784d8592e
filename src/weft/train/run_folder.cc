#include "weft/train/run_folder.h"

#include <algorithm>
#include <random>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/checkpoint/checkpoint.h"
#include "weft/checkpoint/recover.h"
#include "weft/cluster/agree.h"
#include "weft/config/keys.h"
#include "weft/sharding/mesh_config.h"
#include "weft/sharding/strategy.h"
#include "weft/train/changes.h"
#include "weft/train/global_batch.h"

namespace weft {
namespace {

constexpr const char* kCheckpoints = "checkpoints";
constexpr const char* kScratch = ".scratch";
constexpr std::array kBatchKeys{"per_device_batch_size", "gradient_accumulation_steps"};

int64_t Replicas(const Config& config) { return config.enable_diloco ? MeshOf(config).Size(kDilocoAxis) : 1; }

Retention RetentionOf(const Config& config) {
  Retention retention{config.max_num_checkpoints_to_keep, config.checkpoint_keep_period,
                      config.checkpoint_todelete_full_path};
  const std::string run = config.RunFolder();
  if (retention.move_to.empty()) {
    if (!config.checkpoint_todelete_subdir.empty())
      retention.move_to = Path(run) / kCheckpoints / config.checkpoint_todelete_subdir;
  } else if (IsUrl(run) && !IsUrl(retention.move_to)) {
    retention.move_to = run.substr(0, run.find('/', run.find("//") + 2)) / retention.move_to.relative_path();
  }
  return retention;
}

}  // namespace

RunFolder::RunFolder(const Config& config, Taking /*tag*/)
    : path_(config.RunFolder()),
      made_(cluster::IsFirst() && !IsUrl(path_) && !Inspect(path_).exists()),
      local_(config) {
  if (cluster::IsFirst()) lock_.emplace(path_);
}

RunFolder::RunFolder(const Config& config) : RunFolder(config, Taking()) {
  Require<UsageError>(config.load_full_state_path.empty() || config.load_parameters_path.empty(),
                      "set load_full_state_path or load_parameters_path, and not both");
  if (lock_) RemoveAll(path_ / kScratch);
  if (lock_ && !config.enable_checkpointing && LatestCheckpoint(path_ / kCheckpoints)) {
    RefuseOtherJob("it has checkpoints, and enable_checkpointing is false");
  }
  if (cluster::Size() > 1 && config.enable_checkpointing) RequireShared();
  FindStart(config);
  if (checkpoint_.empty()) return;
  manifest_ = ReadManifest(checkpoint_);
  resumed_ = Pretrained::OpenCheckpoint(checkpoint_);
  manifest_.owes_evaluation = manifest_.owes_evaluation && own_;
  manifest_.reached_target =
      manifest_.reached_target && own_ && config.target_eval_loss == resumed_->config().target_eval_loss;
}

RunFolder::~RunFolder() {
  std::error_code ignored;
  if (lock_) remove_all(path_ / kScratch, ignored);
  if (made_) std::filesystem::remove(path_, ignored);  // Only if it is empty.
}

// Found now, and not when the first checkpoint comes out in halves.
void RunFolder::RequireShared() const {
  const Path mark = path_ / kScratch / cluster::Broadcast(fmt::format("seen-{}", std::random_device()()));
  if (cluster::IsFirst()) {
    MakeFolder(path_ / kScratch);
    WriteFile(mark, "");
  }
  cluster::Barrier();
  cluster::Together([&] {
    Require(Inspect(mark).exists(),
            "{} is not the folder that rank 0 sees. Put base_output_directory on a disk that all share",
            (IsUrl(path_) ? path_ : absolute(path_)).string());
  });
  if (cluster::IsFirst()) RemoveAll(path_ / kScratch);
}

// As in MaxText, a run's own checkpoints come first.
void RunFolder::FindStart(const Config& config) {
  const std::optional<int64_t> local = local_.Newest();
  const std::optional<Path> durable = Recover(path_ / kCheckpoints, local);
  const auto published = cluster::IsFirst() ? Catalog(path_ / kCheckpoints).Published() : std::map<int64_t, Path>();
  durable_step_ = cluster::Highest(published.empty() ? -1 : published.rbegin()->first);
  if (durable || local) {
    own_ = durable ? Tier::kDurable : Tier::kLocal;
    checkpoint_ = durable ? *durable : local_.folder() / std::to_string(*local);
  } else if (!config.load_full_state_path.empty()) {
    checkpoint_ = cluster::Broadcast(cluster::IsFirst() ? FindCheckpoint(config.load_full_state_path).string() : "");
  }
}

void RunFolder::RefuseOtherJob(std::string_view difference) const {
  if (resumed_ && !own_) Fail<UsageError>("cannot go on from {}: {}", checkpoint_.string(), difference);
  Fail<UsageError>(
      "{0} holds a different job: {1}. To start a new run, name it with run_name=NAME (add load_parameters_path={0} to "
      "begin from these weights, or load_full_state_path={0} to keep the optimizer and the step too). To go on with "
      "the "
      "old one, repeat its command",
      path_.string(), difference);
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
  if (describe(config) != describe(before) && !own_) {
    manifest_.step_rows = config.StepRows();
    return;
  }
  if (describe(config) != describe(before)) {
    RefuseOtherJob(fmt::format("a step had {} rows ({}) and now has {} ({})", rows, describe(before), config.StepRows(),
                               describe(config)));
  }
  KeepGlobalBatch(config, rows);
  Log("note: to keep the run's {} rows a step on {}, it goes on with {}{}", rows,
      Counted(config.device_count, "device"), describe(config),
      config.StepRows() > rows ? fmt::format(", and {} rows of padding", config.StepRows() - rows) : "");
}

void RunFolder::Continue(Config& config) {
  Adopt(config, resumed_->config(), {kBatchKeys.begin(), kBatchKeys.end()});
  if (config.dataset_type != "synthetic") Adopt(config, resumed_->config(), {"vocab_size", "max_target_length"});
  std::vector<Change> changes = Changes(resumed_->config(), config.Values());
  std::erase_if(changes, std::mem_fn(&Change::KeepsTheJob));
  if (own_ && !changes.empty()) RefuseOtherJob(Describe(changes));
  if (Replicas(config) != manifest_.replicas) {
    RefuseOtherJob(fmt::format("it has {} DiLoCo replicas, each with its own state, and this mesh has {}",
                               manifest_.replicas, Replicas(config)));
  }
  ContinueBatch(config);
  if (own_ && config.enable_rampup_batch_size &&
      config.per_device_batch_size != resumed_->config().per_device_batch_size) {
    RefuseOtherJob(fmt::format("its batch ramps up to per_device_batch_size={}, so it needs as many devices as it had",
                               resumed_->config().per_device_batch_size));
  }
}

void RunFolder::RequireSameInputs(const std::map<std::string, std::string>& fingerprints) const {
  if (!own_) return;
  for (const auto& [name, fingerprint] : manifest_.fingerprints) {
    if (fingerprints.contains(name) && fingerprints.at(name) != fingerprint) {
      RefuseOtherJob(fmt::format("the content of {} is not what it was trained on", name));
    }
  }
}

void RunFolder::Restore(const TrainState& state) const {
  LoadParams(checkpoint_, state.weights);
  LoadOptimizer(checkpoint_, state.optimizer);
}

std::map<std::string, std::string> RunFolder::StoredValues(const Config& config) const {
  std::map<std::string, std::string> values = asked_;
  values.merge(config.Values());
  return values;
}

void RunFolder::Begin(const Config& config, const std::map<std::string, std::string>& fingerprints) {
  if (resumed_) {
    std::vector<Change> changes = Changes(resumed_->config(), StoredValues(config));
    std::erase_if(changes, [](const Change& c) { return c.key == "run_name" || c.key == "load_full_state_path"; });
    if (!changes.empty()) Log("note: the config has changed since that checkpoint: {}", Describe(changes));
    if (!own_ && (fingerprints != manifest_.fingerprints || std::ranges::any_of(changes, &Change::RearrangesData))) {
      Log("note: the data is not that run's, so it is read from its beginning");
      manifest_.data_position.clear();
    }
  }
  local_.StartFrom(own_ == Tier::kLocal ? std::optional(manifest_.step) : std::nullopt);
  if (!cluster::IsFirst()) return;
  LogToFile(path_ / "log.txt");
  WriteFile(path_ / "config.yml", ToYaml(config));
  if (made_) SyncFolder(path_ / "..");
}

void RunFolder::Save(Tier tier, const Config& config, Manifest manifest, const TrainState& state,
                     const std::function<void(const Path&)>& write_extras) const {
  manifest.config = StoredValues(config);
  manifest.step_rows = StepRows(config);
  manifest.replicas = Replicas(config);
  if (tier == Tier::kLocal) {
    try {
      SaveCheckpoint(local_.folder(), manifest, state.weights, state.optimizer,
                     {.retention = {.newest = 1}, .write_extras = write_extras, .each_its_own = true});
      Log("Saved step {} in {}", manifest.step, config.local_checkpoint_directory);
    } catch (const Error& error) {
      Log("warning: in local_checkpoint_directory, {}", error.what());
    }
    return;
  }
  SaveCheckpoint(
      path_ / kCheckpoints, manifest, state.weights, state.optimizer,
      {.retention = RetentionOf(config), .write_extras = write_extras, .confirm = [this] { lock_->Confirm(); }});
  Log("Saved {}", (path_ / kCheckpoints / std::to_string(manifest.step)).string());
}

}  // namespace weft
