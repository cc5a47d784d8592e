#pragma once

#include "weft/report/metrics.h"
#include "weft/rl/position.h"
#include "weft/rl/referee.h"

namespace weft {

// Batches of what the model now makes of the problems. So a batch must be asked for after the step before it, and not
// while that runs. Every process makes the same calls, and only the first needs more of a problem than its prompt.
class Rollouts final : public BatchSource {
 public:
  struct Hooks {
    std::function<bool()> stop;  // Is asked often. Then Next and Evaluate give nothing.
    std::function<void(std::string_view record, bool evaluation)>
        keep;                                           // Gets completions, as JSON objects, on the first process.
    std::function<void(std::string_view record)> list;  // The same for the problems of eval_make_lst.
    RewardFunction reward;                              // May be null.
  };

  Rollouts(Config config, Tokenizer tokenizer, std::vector<Problem> train, std::vector<Problem> held_out);

  const Tokenizer& tokenizer() const { return tokenizer_; }

  // The most tokens in a prompt and its completion.
  int64_t longest() const;
  bool evaluates() const { return !held_out_.empty(); }

  // Both come before the first batch or evaluation.
  void Use(Generator generator) { generator_ = std::move(generator); }
  void Start(Hooks hooks) { hooks_ = std::move(hooks); }

  // If it throws, the position is as it was.
  bool Next(Batch& batch) override;
  std::string Position() const override { return at_.ToText(); }
  void Seek(std::string_view position) override { at_ = RolloutPosition::FromText(position); }

  const Metrics& metrics() const { return metrics_; }  // Of the last batch.
  std::optional<Metrics> Evaluate();

 private:
  std::optional<PlayedRound> Play(const std::vector<const Problem*>& problems, int64_t each,
                                  const SamplingOptions& sampling, const std::function<uint64_t(int64_t)>& seed);
  std::optional<std::vector<Verdict>> Judge(std::span<const Attempt> attempts) const;
  void Keep(const PlayedRound& round, size_t group, bool evaluation) const;
  const Problem& ProblemAt(int64_t index) const;
  bool SampleAhead();

  Config config_;
  Tokenizer tokenizer_;
  std::vector<Problem> train_, held_out_;
  Referee referee_;
  Generator generator_;
  Hooks hooks_;
  RolloutPosition at_;
  Metrics metrics_;
};

}  // namespace weft
