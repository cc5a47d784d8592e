#pragma once

#include <functional>

#include "weft/report/metrics.h"
#include "weft/rl/rewards.h"

namespace weft {

// How a program that embeds Weft takes part in a run. What a hook throws is thrown on once the run has saved.
struct TrainHooks {
  // After each step and each evaluation, in every process. With false the run saves and stops.
  std::function<bool(int64_t step, const Metrics&)> on_metrics;
  RewardFunction reward;  // In the place of reward_program.
};

struct RunOutcome {
  int64_t steps = 0;       // With those of earlier starts.
  int signal = 0;          // The one that stopped it early.
  bool dismissed = false;  // Whether on_metrics did.

  int ExitStatus() const { return signal == 0 ? 0 : 128 + signal; }
};

}  // namespace weft
