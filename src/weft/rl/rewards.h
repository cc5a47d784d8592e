#pragma once

#include <functional>
#include <optional>
#include <span>

#include "weft/rl/problems.h"

namespace weft {

// What a model made of a problem.
struct Attempt {
  const Problem* problem;
  std::string text;       // Of its last turn.
  bool finished = false;  // By itself, and not at the limit of its length.
  std::string messages;   // With use_agentic_rollout, its turns and the replies between them, as a JSON list.
};

struct Verdict {
  double reward = 0;
  std::optional<bool> correct, close, formatted;  // As far as the judge says. What is correct is also close.
  std::string answer;                             // What a majority is taken of.
  std::string reply;  // If the model is to go on: as JSON, a user's text, a message or a list of messages.
};

// A verdict for each attempt of a batch, in order. Only the first process calls it.
using RewardFunction = std::function<std::vector<Verdict>(std::span<const Attempt>)>;

// MaxText's three rewards, summed: for the format as a whole, for each tag, and for the answer.
Verdict JudgeMathematics(const Config& config, const Attempt& attempt);

}  // namespace weft
