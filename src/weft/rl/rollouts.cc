#include "weft/rl/rollouts.h"

#include <algorithm>

#include "weft/base/log.h"
#include "weft/cluster/agree.h"
#include "weft/data/permutation.h"
#include "weft/report/progress.h"
#include "weft/rl/records.h"
#include "weft/rl/reward_program.h"
#include "weft/rl/sampling.h"
#include "weft/rl/scores.h"

namespace weft {

Rollouts::Rollouts(Config config, Tokenizer tokenizer, std::vector<Problem> train, std::vector<Problem> held_out)
    : config_(std::move(config)),
      tokenizer_(std::move(tokenizer)),
      train_(std::move(train)),
      held_out_(std::move(held_out)),
      referee_(config_, tokenizer_) {}

int64_t Rollouts::longest() const {
  return std::max(LongestPrompt(train_), LongestPrompt(held_out_)) + config_.max_new_tokens;
}

const Problem& Rollouts::ProblemAt(int64_t index) const {
  const int64_t count = std::ssize(train_);
  const Random order = Random(config_.data_shuffle_seed).Fork("prompts").Fork(index / count);
  return train_[config_.enable_data_shuffling ? Permute(order, count, index % count) : index % count];
}

std::optional<std::vector<Verdict>> Rollouts::Judge(std::span<const Attempt> attempts) const {
  if (hooks_.reward) return RunRewardFunction(hooks_.reward, attempts);
  if (!config_.reward_program.empty()) return RunRewardProgram(config_, attempts, hooks_.stop);
  std::vector<Verdict> verdicts;
  for (const Attempt& attempt : attempts) verdicts.push_back(JudgeMathematics(config_, attempt));
  return verdicts;
}

std::optional<PlayedRound> Rollouts::Play(const std::vector<const Problem*>& problems, int64_t each,
                                          const SamplingOptions& sampling,
                                          const std::function<uint64_t(int64_t)>& seed) {
  generator_.Begin(at_.steps);
  const auto judge = [this](std::span<const Attempt> attempts) { return Judge(attempts); };
  std::optional<PlayedRound> round = referee_.Play(generator_, problems, {each, sampling, seed, judge, hooks_.stop});
  if (round && config_.debug && cluster::IsFirst()) LogFirstGroup(*round, tokenizer_);
  return round;
}

void Rollouts::Keep(const PlayedRound& round, size_t group, bool evaluation) const {
  if (!cluster::IsFirst()) return;
  for (const std::string& record : CompletionRecords(round, group, evaluation)) hooks_.keep(record, evaluation);
}

// The groups of this batch and of the off-policy ones after it.
bool Rollouts::SampleAhead() {
  const int64_t first = at_.steps / config_.num_iterations * config_.batch_size;
  std::vector<const Problem*> problems((config_.off_policy_steps + 1) * config_.batch_size);
  for (int64_t i = 0; i < std::ssize(problems); ++i) problems[i] = &ProblemAt(first + i);
  const Random seeds = Random(config_.decode_seed).Fork("rollouts");
  std::optional<PlayedRound> round = Play(problems, config_.num_generations, SamplingToTrain(config_),
                                          [&](int64_t i) { return seeds.Bits(first * config_.num_generations + i); });
  if (!round) return false;
  for (int64_t i = 0; i < std::ssize(problems); ++i) {
    if (config_.logged_prompts < 0 || i % config_.batch_size < config_.logged_prompts) Keep(*round, i, false);
  }
  at_.groups = std::move(round->groups);
  return true;
}

bool Rollouts::Next(Batch& batch) {
  const Stopwatch clock;
  if (at_.groups.empty() && !SampleAhead()) return false;
  const std::span groups = std::span(at_.groups).first(config_.batch_size);
  const int64_t flat = std::ranges::count_if(groups, &PromptGroup::IsFlat);
  metrics_ = DescribeGroups(groups, "rl/", config_.use_agentic_rollout);
  metrics_["rl/flat_groups"] = static_cast<double>(flat) / static_cast<double>(groups.size());
  metrics_["rl/staleness"] = static_cast<double>(at_.steps % ((config_.off_policy_steps + 1) * config_.num_iterations));
  metrics_["rl/packed_tokens"] = static_cast<double>(PackGroups(config_, groups, batch));
  metrics_["perf/rollout_seconds"] = clock.seconds();
  if (flat == std::ssize(groups) && at_.steps % config_.num_iterations == 0) {
    Log("warning: for each prompt of this batch all completions have the same reward (the mean is {:.3g}), so it "
        "teaches nothing. If this goes on, see completions.jsonl: the problems are too hard or too easy, or the reward "
        "is blind",
        metrics_["rl/reward"]);
  }
  if (++at_.steps % config_.num_iterations == 0)
    at_.groups.erase(at_.groups.begin(), at_.groups.begin() + std::ssize(groups));
  return true;
}

std::optional<Metrics> Rollouts::Evaluate() {
  std::vector<const Problem*> problems;
  for (const Problem& problem : held_out_) problems.push_back(&problem);
  const Random seeds = Random(config_.decode_seed).Fork("evaluation");
  const std::optional<PlayedRound> round =
      Play(problems, config_.num_eval_passes, SamplingToEvaluate(config_), [&](int64_t i) { return seeds.Bits(i); });
  if (!round) return std::nullopt;
  for (size_t i = 0; i < problems.size(); ++i) Keep(*round, i, true);
  if (config_.eval_make_lst && cluster::IsFirst()) std::ranges::for_each(ListedProblems(config_, *round), hooks_.list);
  Metrics metrics = DescribeGroups(round->groups, "eval/", config_.use_agentic_rollout);
  metrics.merge(Accuracies(round->verdicts, config_.num_eval_passes, config_.eval_mode));
  metrics["eval/prompts"] = static_cast<double>(problems.size());
  return metrics;
}

}  // namespace weft
