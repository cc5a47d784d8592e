#pragma once

#include <span>

#include "weft/report/metrics.h"
#include "weft/rl/groups.h"
#include "weft/rl/rewards.h"

namespace weft {

// The mean reward, length and turns, and the share that finished, each named after the prefix.
Metrics DescribeGroups(std::span<const PromptGroup> groups, const std::string& prefix, bool with_turns);

// From all the verdicts on one problem, under that eval_mode.
bool IsSolved(std::span<const Verdict> verdicts, std::string_view mode);

// The shares of problems that were solved, nearly solved and well formatted, as far as the verdicts say. Each problem
// has `passes` verdicts in a row, which `mode` makes one, as eval_mode does.
Metrics Accuracies(std::span<const Verdict> verdicts, int64_t passes, std::string_view mode);

}  // namespace weft
