#pragma once

#include <functional>
#include <span>

#include "weft/rl/rewards.h"

namespace weft {

// Runs the config's reward_program once, with a line for each attempt. It gives nothing if `stop` comes to hold first.
// If the program fails, its input is left in the run's folder, and the Error says what went wrong.
std::optional<std::vector<Verdict>> RunRewardProgram(const Config& config, std::span<const Attempt> attempts,
                                                     const std::function<bool()>& stop);

// The same for a function of the program that embeds Weft.
std::vector<Verdict> RunRewardFunction(const RewardFunction& reward, std::span<const Attempt> attempts);

// What such a program wrote, which must be `count` lines besides blank ones.
std::vector<Verdict> ParseRewards(std::string_view output, int64_t count);

}  // namespace weft
