#pragma once

#include <optional>

#include "weft/config/config.h"

namespace weft {

// A run's emergency checkpoints, of which each process has its own under local_checkpoint_directory. They form a
// series, which a file in the run's folder names. A start from anywhere else begins another, so that none is ever
// resumed that belongs to a deleted run, an abandoned stretch of steps or another mesh. Every process makes each call.
class LocalCheckpoints {
 public:
  explicit LocalCheckpoints(const Config& config);

  // Of this process.
  Path folder() const;

  // The newest step that every process has whole.
  std::optional<int64_t> Newest() const;

  // Removes what cannot follow from the checkpoint that the run starts with: the local one of `step`, or another.
  void StartFrom(std::optional<int64_t> step);

  // Frees the space.
  void Clear() const;

 private:
  Path record_;  // In the run's folder.
  Path root_;    // Empty if the run has no emergency checkpoints.
  std::string layout_, series_;
};

}  // namespace weft
