#pragma once

#include <functional>
#include <optional>
#include <span>

#include "weft/rl/problems.h"

namespace weft {

// What a model made of a problem.
struct Attempt {
  const Problem* problem;
  std::string text;
  bool finished = false;  // By itself, and not at the limit of its length.
};

struct Verdict {
  double reward = 0;
  std::optional<bool> correct, close, formatted;  // As far as the judge says. What is correct is also close.
  std::string answer;                             // What a majority is taken of.
};

// A verdict for each attempt of a batch, in order. Only the first process calls it.
using RewardFunction = std::function<std::vector<Verdict>(std::span<const Attempt>)>;

// MaxText's three rewards, summed: for the format as a whole, for each tag, and for the answer.
Verdict JudgeMathematics(const Config& config, const Attempt& attempt);

}  // namespace weft
