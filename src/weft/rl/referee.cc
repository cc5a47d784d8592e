#include "weft/rl/referee.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "weft/base/error.h"
#include "weft/cluster/agree.h"

namespace weft {

Referee::Referee(Config config, Tokenizer tokenizer) : config_(std::move(config)), tokenizer_(std::move(tokenizer)) {
  if (config_.use_agentic_rollout && !config_.reward_program.empty()) replies_.emplace(config_, tokenizer_);
}

bool Referee::Closes(const Completion& turn) const {
  return std::ranges::count(EosIds(config_, tokenizer_), turn.tokens.back()) > 0;
}

// Of the turn that each open completion has just taken. Empty if the run is to stop.
std::vector<Referee::Ruling> Referee::Rule(PlayedRound& round, std::span<const int64_t> open,
                                           std::span<const Completion> turns, const Judge& judge) const {
  std::vector<Attempt> attempts;
  for (size_t i = 0; i < open.size(); ++i) {
    Attempt& attempt = round.attempts[open[i]];
    const std::span tokens(turns[i].tokens);
    attempt.text = tokenizer_.Decode(tokens.first(tokens.size() - (Closes(turns[i]) ? 1 : 0)));
    attempt.finished = turns[i].finished;
    if (replies_) NoteTurn(attempt);
    attempts.push_back(attempt);
  }
  std::vector<Ruling> rulings;
  for (Verdict& verdict : judge(attempts).value_or(std::vector<Verdict>())) {
    const size_t i = rulings.size();
    Ruling& ruling = rulings.emplace_back(Ruling{verdict.reward, !verdict.reply.empty()});
    if (ruling.replied) {
      Require(replies_.has_value(), "a reward came with a reply, which needs use_agentic_rollout=true");
      ruling.reply = replies_->Write(round.attempts[open[i]], verdict.reply, Closes(turns[i]));
    }
    Verdict& whole = round.verdicts[open[i]];
    verdict.reward += whole.reward;
    if (!verdict.correct) verdict.correct = whole.correct;
    whole = std::move(verdict);
  }
  return rulings;
}

// Appends the turn, and the reply if the model can still answer it. Returns whether it can.
bool Referee::GoOn(Completion& completion, const Completion& turn, const Ruling& ruling) const {
  std::vector<int32_t>& tokens = completion.tokens;
  tokens.insert(tokens.end(), turn.tokens.begin(), turn.tokens.end());
  completion.log_probs.insert(completion.log_probs.end(), turn.log_probs.begin(), turn.log_probs.end());
  completion.reward += ruling.reward;
  completion.finished = turn.finished && !ruling.replied;
  const int64_t end = std::ssize(tokens) + std::ssize(ruling.reply);
  if (!ruling.replied || completion.turns() == config_.max_rollout_turns || end >= config_.max_new_tokens) return false;
  completion.replies.emplace_back(std::ssize(tokens), end);
  tokens.insert(tokens.end(), ruling.reply.begin(), ruling.reply.end());
  completion.log_probs.resize(end);
  return true;
}

std::optional<PlayedRound> Referee::Play(const Generator& generator, const std::vector<const Problem*>& problems,
                                         const Rules& rules) const {
  PlayedRound round;
  for (const Problem* problem : problems) {
    round.groups.push_back({problem->prompt, std::vector<Completion>(rules.each)});
    round.attempts.insert(round.attempts.end(), rules.each, Attempt{problem});
  }
  round.verdicts.resize(round.attempts.size());
  const auto completion = [&](int64_t i) -> Completion& {
    return round.groups[i / rules.each].completions[i % rules.each];
  };
  const EngineRequest request{.sampling = rules.sampling,
                              .stop_strings = config_.stop_strings,
                              .log_probs = true,
                              .tempered_log_probs = rules.sampling.temperature > 0};
  std::vector<int64_t> open(round.attempts.size());
  std::iota(open.begin(), open.end(), 0);
  while (!open.empty()) {
    std::vector<Generator::Order> orders;
    for (const int64_t i : open) {
      const std::vector<int32_t>& so_far = completion(i).tokens;
      orders.push_back({problems[i / rules.each]->prompt, config_.max_new_tokens - std::ssize(so_far), rules.seed(i),
                        i / rules.each});
      orders.back().prompt.insert(orders.back().prompt.end(), so_far.begin(), so_far.end());
    }
    const std::optional<std::vector<Completion>> turns = generator.Generate(orders, request, rules.stop);
    if (!turns) return std::nullopt;

    auto rulings = nlohmann::json::array();
    cluster::Together([&] {
      if (!cluster::IsFirst()) return;
      for (const Ruling& r : Rule(round, open, *turns, rules.judge)) rulings.push_back({r.reward, r.replied, r.reply});
    });
    rulings = nlohmann::json::parse(cluster::Broadcast(rulings.dump()));
    if (rulings.empty()) return std::nullopt;
    std::vector<int64_t> still_open;
    for (size_t i = 0; i < open.size(); ++i) {
      const Ruling ruling{rulings[i][0], rulings[i][1], rulings[i][2]};
      if (GoOn(completion(open[i]), (*turns)[i], ruling)) still_open.push_back(open[i]);
    }
    open = std::move(still_open);
  }
  return round;
}

}  // namespace weft
