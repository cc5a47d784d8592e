#pragma once

#include "weft/checkpoint/manifest.h"
#include "weft/pretrained/pretrained.h"
#include "weft/train/local_checkpoints.h"
#include "weft/train/run_lock.h"
#include "weft/train/step.h"

namespace weft {

// Where a checkpoint is kept: in the run's folder, or on each machine's own disk.
enum class Tier : uint8_t { kDurable, kLocal };

// A run's folder, which this cluster alone writes to while the object lives. Every process makes one.
class RunFolder {
 public:
  explicit RunFolder(const Config& config);
  ~RunFolder();  // Removes the folder if this made it and nothing was written to it.
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;

  const Path& path() const { return path_; }

  // The checkpoint from which the run goes on: its own newest whole one, or else load_full_state_path. Null for none.
  const Pretrained* resumed() const { return resumed_.get(); }
  const Manifest& manifest() const { return manifest_; }
  int64_t first_step() const { return resumed_ ? manifest_.step + 1 : 0; }

  // The step of the newest checkpoint in the folder when the run started, or -1.
  int64_t durable_step() const { return durable_step_; }

  // Whether the resumed step has yet to be evaluated, or saved in the folder.
  bool HasWorkLeft() const { return manifest_.owes_evaluation || own_ == Tier::kLocal; }

  // The rows of data in a step. A resumed run's steps may have padding besides.
  int64_t StepRows(const Config& config) const;

  // Fails unless the config is the resumed run's, apart from keys that may change in a run. It fills in what that run
  // chose, and keeps its global batch on these devices. A run that starts from another's state may differ from it.
  void Continue(Config& config);
  void RequireSameInputs(const std::map<std::string, std::string>& fingerprints) const;

  void Restore(const TrainState& state) const;

  // Once nothing is left to refuse: says what has changed since the checkpoint, and starts the folder's files.
  void Begin(const Config& config, const std::map<std::string, std::string>& fingerprints);

  // Completes the manifest from the config. Every process calls it. A local checkpoint that fails is only a warning.
  void Save(Tier tier, const Config& config, Manifest manifest, const TrainState& state,
            const std::function<void(const Path& folder)>& write_extras) const;

  void ClearLocal() const { local_.Clear(); }

 private:
  struct Taking {};
  RunFolder(const Config& config, Taking);  // So that the folder is cleared up if the other constructor fails.

  [[noreturn]] void RefuseOtherJob(std::string_view difference) const;
  void RequireShared() const;
  void FindStart(const Config& config);
  void ContinueBatch(Config& config);
  std::map<std::string, std::string> StoredValues(const Config& config) const;

  Path path_;
  bool made_;
  std::optional<RunLock> lock_;
  LocalCheckpoints local_;
  Path checkpoint_;
  std::optional<Tier> own_;  // Where that is, unless it is another run's.
  int64_t durable_step_ = -1;
  Manifest manifest_;
  std::unique_ptr<Pretrained> resumed_;

  // The batch's keys before ContinueBatch. Checkpoints store these, so that the same command is still the same job.
  std::map<std::string, std::string> asked_;
};

}  // namespace weft
