#pragma once

#include "weft/rl/generator.h"
#include "weft/rl/replies.h"

namespace weft {

// Completions of some problems, with their rewards. Only the first process has more than the groups.
struct PlayedRound {
  std::vector<PromptGroup> groups;
  std::vector<Attempt> attempts;  // One for each completion, as its last turn left it.
  std::vector<Verdict> verdicts;  // With the rewards of all its turns.
};

// Lets the model and the judge take turns, until no completion has a reply to answer. Every process makes the same
// calls.
class Referee {
 public:
  // A verdict for each attempt, or nothing if the run is to stop. Only the first process calls it.
  using Judge = std::function<std::optional<std::vector<Verdict>>(std::span<const Attempt>)>;

  struct Rules {
    int64_t each;  // Completions of a problem.
    SamplingOptions sampling;
    std::function<uint64_t(int64_t completion)> seed;
    Judge judge;
    std::function<bool()> stop;
  };

  Referee(Config config, Tokenizer tokenizer);

  // Nothing if it was stopped.
  std::optional<PlayedRound> Play(const Generator& generator, const std::vector<const Problem*>& problems,
                                  const Rules& rules) const;

 private:
  // What every process must know of a verdict.
  struct Ruling {
    double reward = 0;
    bool replied = false;
    std::vector<int32_t> reply;
  };

  bool Closes(const Completion& turn) const;
  std::vector<Ruling> Rule(PlayedRound& round, std::span<const int64_t> open, std::span<const Completion> turns,
                           const Judge& judge) const;
  bool GoOn(Completion& completion, const Completion& turn, const Ruling& ruling) const;

  Config config_;
  Tokenizer tokenizer_;
  std::optional<ReplyWriter> replies_;  // With use_agentic_rollout.
};

}  // namespace weft
