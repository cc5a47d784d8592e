#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "weft/config/config.h"
#include "weft/report/prometheus.h"
#include "weft/report/tensorboard.h"
#include "weft/report/wandb.h"

namespace weft {

Path TensorBoardFolder(const Config& config);

// Where metrics go besides the run's own records. Only the first process has any.
class Monitors {
 public:
  // The last two are MetricsWriter's.
  Monitors(const Config& config, int64_t first_step, bool evaluates_first);

  void Write(int64_t step, const Metrics& metrics);
  void Sync();  // From any thread.

 private:
  void UseEvents(const std::function<void()>& use);

  std::optional<EventWriter> events_;
  std::atomic<bool> events_failed_ = false;
  std::optional<WandbWriter> wandb_;
  std::mutex latest_mutex_;
  Metrics latest_;
  std::unique_ptr<PageServer> port_;  // After all that its threads use.
};

}  // namespace weft
