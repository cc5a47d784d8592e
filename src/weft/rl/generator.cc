#include "weft/rl/generator.h"

#include <algorithm>
#include <future>
#include <map>

#include "weft/base/error.h"
#include "weft/cluster/agree.h"
#include "weft/rl/position.h"

namespace weft {
namespace {

// Each completion has tokens in one process only.
void GatherShares(std::vector<Completion>& all) {
  for (const std::string& text : cluster::AllGather(RolloutPosition{.groups = {{{}, all}}}.ToText())) {
    std::vector<Completion> share = RolloutPosition::FromText(text).groups[0].completions;
    for (size_t i = 0; i < share.size(); ++i) {
      if (!share[i].tokens.empty()) all[i] = std::move(share[i]);
    }
  }
}

void Extend(Completion& completion, const EngineOutput& output) {
  Require(output.finish != Finish::kError, "{}", output.error);
  for (const ScoredToken& token : output.tokens) {
    completion.tokens.push_back(token.id);
    completion.log_probs.push_back(token.log_prob);
  }
  completion.finished = output.finish != Finish::kLength;
}

}  // namespace

void Generator::Begin(int64_t steps) {
  for (const auto& engine : engines_) engine->Reset();
  if (hand_over_ && steps != steps_) hand_over_();
  steps_ = steps;
}

bool Generator::IsIdle() const {
  return std::ranges::all_of(engines_, [](const auto& engine) { return engine->idle(); });
}

std::optional<std::vector<Completion>> Generator::Generate(std::span<const Order> orders, EngineRequest request,
                                                           const std::function<bool()>& stop) const {
  const int sharers = apart_ ? cluster::Size() : 1;
  std::vector<Completion> completions(orders.size());
  std::vector<std::map<int64_t, Completion*>> by_request(engines_.size());
  for (size_t i = 0; i < orders.size(); ++i) {
    const Order& order = orders[i];
    if (order.group % sharers != cluster::Rank() % sharers) continue;
    const int64_t engine = order.group / sharers % std::ssize(engines_);
    request.prompt = order.prompt;
    request.max_tokens = order.max_tokens;
    request.sampling.seed = order.seed;
    by_request[engine][engines_[engine]->Add(request)] = &completions[i];
  }
  const auto step = [&](size_t engine) {
    for (const EngineOutput& output : engines_[engine]->Step()) Extend(*by_request[engine].at(output.request), output);
  };
  cluster::Together([&] {
    while (!IsIdle() && !(sharers > 1 ? stop() : cluster::Any(stop()))) {
      std::vector<std::future<void>> others;
      for (size_t i = 1; i < engines_.size(); ++i) others.push_back(std::async(std::launch::async, step, i));
      step(0);
      for (std::future<void>& other : others) other.get();
    }
  });
  if (cluster::Any(!IsIdle())) return std::nullopt;
  if (sharers > 1) GatherShares(completions);
  return completions;
}

}  // namespace weft
