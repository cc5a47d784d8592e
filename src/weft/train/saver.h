#pragma once

#include <future>

#include "weft/train/run_folder.h"
#include "weft/train/snapshot.h"

namespace weft {

// Says when a checkpoint is due, and writes one at a time on another thread. Every process makes the same calls.
// A save that failed is thrown by the next call.
class Saver {
 public:
  // `write_extras` runs on that thread, as SaveOptions describes.
  Saver(const Config& config, const RunFolder& folder, const TrainStep& step, Backend& backend,
        std::function<void(const Path& folder)> write_extras);
  ~Saver();  // Lets a save finish.
  Saver(const Saver&) = delete;
  Saver& operator=(const Saver&) = delete;

  // It is asked after every step.
  std::optional<Tier> Due(int64_t step);

  // Waits for the save before. Then it returns once the state is copied if `in_background`, or else once it is saved.
  void Save(Tier tier, const Manifest& manifest, bool in_background);

  // Waits for this process's part in the last save.
  void Finish();

 private:
  const Config& config_;
  const RunFolder& folder_;
  const TrainStep& step_;
  std::function<void(const Path&)> write_extras_;
  std::optional<Snapshot> snapshot_;  // Only where reading the state does not itself copy it.
  std::future<void> writing_;
  bool owes_local_ = false;
  Tier last_ = Tier::kLocal;
};

// Turns async_checkpointing off, with a note, if the copy does not fit beside the step. It comes before the state is
// made, and every process calls it.
void FitSnapshot(Config& config, const TrainStep& step, Backend& backend);

}  // namespace weft
