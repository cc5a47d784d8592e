#include "weft/rl/rollouts.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "weft/base/log.h"
#include "weft/cluster/agree.h"
#include "weft/data/permutation.h"
#include "weft/report/progress.h"
#include "weft/rl/reward_program.h"
#include "weft/rl/scores.h"

namespace weft {
namespace {

using Json = nlohmann::json;

SamplingOptions ForTraining(const Config& c) {
  return {.temperature = c.decode_sampling_temperature,
          .top_k = c.decode_sampling_top_k,
          .nucleus_p = c.decode_sampling_nucleus_p < 0 ? 1 : c.decode_sampling_nucleus_p,
          .tempered_nucleus = true};
}

SamplingOptions ForEvaluation(const Config& c) {
  if (c.eval_sampling_strategy == "greedy") return {};
  if (c.eval_sampling_strategy == "liberal") return {.temperature = 0.85, .top_k = 2000};
  return {.temperature = 0.7, .top_k = 50, .nucleus_p = 0.95, .tempered_nucleus = true};
}

// With a stop string, and without the token that ends a turn.
std::string TextOf(const Config& config, const Tokenizer& tokenizer, const Completion& completion) {
  const bool ends = std::ranges::count(EosIds(config, tokenizer), completion.tokens.back()) > 0;
  return tokenizer.Decode(std::span(completion.tokens).first(completion.tokens.size() - (ends ? 1 : 0)));
}

// Gives every process's completions the first one's rewards.
void ShareRewards(const std::vector<Verdict>& verdicts, std::vector<PromptGroup>& groups) {
  std::vector<double> rewards;
  for (const Verdict& verdict : verdicts) rewards.push_back(verdict.reward);
  const Json shared = Json::parse(cluster::Broadcast(Json(rewards).dump()));
  auto next = shared.begin();
  for (PromptGroup& group : groups) {
    for (Completion& completion : group.completions) completion.reward = *next++;
  }
}

}  // namespace

Rollouts::Rollouts(Config config, Tokenizer tokenizer, std::vector<Problem> train, std::vector<Problem> held_out)
    : config_(std::move(config)),
      tokenizer_(std::move(tokenizer)),
      train_(std::move(train)),
      held_out_(std::move(held_out)) {}

int64_t Rollouts::longest() const {
  return std::max(LongestPrompt(train_), LongestPrompt(held_out_)) + config_.max_new_tokens;
}

void Rollouts::Start(Generator generator, Hooks hooks) {
  generator_ = std::move(generator);
  hooks_ = std::move(hooks);
}

const Problem& Rollouts::ProblemAt(int64_t index) const {
  const int64_t count = std::ssize(train_);
  const Random order = Random(config_.data_shuffle_seed).Fork("prompts").Fork(index / count);
  return train_[config_.enable_data_shuffling ? Permute(order, count, index % count) : index % count];
}

// False if it was stopped.
bool Rollouts::Judge(const std::vector<const Problem*>& problems, Round& round) const {
  for (size_t i = 0; i < problems.size(); ++i) {
    for (const Completion& completion : round.groups[i].completions) {
      round.attempts.push_back({problems[i], TextOf(config_, tokenizer_, completion), completion.finished});
    }
  }
  if (hooks_.reward) {
    round.verdicts = RunRewardFunction(hooks_.reward, round.attempts);
  } else if (config_.reward_program.empty()) {
    for (const Attempt& attempt : round.attempts) round.verdicts.push_back(JudgeMathematics(config_, attempt));
  } else if (auto verdicts = RunRewardProgram(config_, round.attempts, hooks_.stop)) {
    round.verdicts = *std::move(verdicts);
  }
  return !round.verdicts.empty();
}

std::optional<Rollouts::Round> Rollouts::Play(const std::vector<const Problem*>& problems, int64_t each,
                                              const SamplingOptions& sampling,
                                              const std::function<uint64_t(int64_t)>& seed) {
  std::vector<Generator::Order> orders;
  int64_t count = 0;
  for (const Problem* problem : problems) {
    Generator::Order& order = orders.emplace_back(problem->prompt);
    while (std::ssize(order.seeds) < each) order.seeds.push_back(seed(count++));
  }
  const EngineRequest request{.max_tokens = config_.max_new_tokens,
                              .sampling = sampling,
                              .stop_strings = config_.stop_strings,
                              .log_probs = true,
                              .tempered_log_probs = sampling.temperature > 0};
  std::optional<std::vector<PromptGroup>> groups = generator_.Generate(orders, request, hooks_.stop);
  if (!groups) return std::nullopt;

  Round round{*std::move(groups)};
  bool stopped = false;
  cluster::Together([&] { stopped = cluster::IsFirst() && !Judge(problems, round); });
  if (cluster::Any(stopped)) return std::nullopt;
  ShareRewards(round.verdicts, round.groups);
  return round;
}

void Rollouts::Keep(const Round& round, size_t group, bool evaluation) const {
  if (!cluster::IsFirst()) return;
  const std::vector<Completion>& completions = round.groups[group].completions;
  const std::vector<double> advantages = round.groups[group].Advantages();
  for (size_t i = 0; i < completions.size(); ++i) {
    const auto& [problem, text, finished] = round.attempts[group * completions.size() + i];
    const Verdict& verdict = round.verdicts[group * completions.size() + i];
    Json record{{"prompt", problem->question},
                {"completion", text},
                {"tokens", completions[i].tokens.size()},
                {"finished", finished},
                {"reward", verdict.reward}};
    if (!problem->answers.empty()) record["answer"] = problem->answers[0];
    if (verdict.correct) record["correct"] = *verdict.correct;
    if (evaluation) record["evaluation"] = true;
    if (!evaluation) record["advantage"] = advantages[i];
    hooks_.keep(record.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace), evaluation);
  }
}

// The groups of this batch and of the off-policy ones after it.
bool Rollouts::SampleAhead() {
  const int64_t first = at_.steps / config_.num_iterations * config_.batch_size;
  std::vector<const Problem*> problems((config_.off_policy_steps + 1) * config_.batch_size);
  for (int64_t i = 0; i < std::ssize(problems); ++i) problems[i] = &ProblemAt(first + i);
  const Random seeds = Random(config_.decode_seed).Fork("rollouts");
  std::optional<Round> round = Play(problems, config_.num_generations, ForTraining(config_),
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
  metrics_ = DescribeGroups(groups, "rl/");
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
  const std::optional<Round> round =
      Play(problems, config_.num_eval_passes, ForEvaluation(config_), [&](int64_t i) { return seeds.Bits(i); });
  if (!round) return std::nullopt;
  for (size_t i = 0; i < problems.size(); ++i) Keep(*round, i, true);
  Metrics metrics = DescribeGroups(round->groups, "eval/");
  metrics.merge(Accuracies(round->verdicts, config_.num_eval_passes, config_.eval_mode));
  metrics["eval/prompts"] = static_cast<double>(problems.size());
  return metrics;
}

}  // namespace weft
