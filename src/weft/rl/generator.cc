#include "weft/rl/generator.h"

#include <map>

#include "weft/base/error.h"
#include "weft/cluster/agree.h"
#include "weft/rl/position.h"

namespace weft {
namespace {

// Process r has had orders r, r + n, r + 2n...
std::vector<PromptGroup> GatherShares(std::vector<PromptGroup> own, size_t count) {
  const std::vector<std::string> shares = cluster::AllGather(RolloutPosition{.groups = std::move(own)}.ToText());
  std::vector<PromptGroup> all(count);
  for (size_t rank = 0; rank < shares.size(); ++rank) {
    std::vector<PromptGroup> share = RolloutPosition::FromText(shares[rank]).groups;
    for (size_t i = 0; i < share.size(); ++i) all[rank + i * shares.size()] = std::move(share[i]);
  }
  return all;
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

std::optional<std::vector<PromptGroup>> Generator::Generate(std::span<const Order> orders, EngineRequest request,
                                                            const std::function<bool()>& stop) const {
  const bool shared = apart && cluster::Size() > 1;
  engine->Reset();
  std::vector<PromptGroup> groups;
  groups.reserve(orders.size());
  std::map<int64_t, Completion*> completions;
  for (size_t i = shared ? cluster::Rank() : 0; i < orders.size(); i += shared ? cluster::Size() : 1) {
    PromptGroup& group = groups.emplace_back(orders[i].prompt, std::vector<Completion>(orders[i].seeds.size()));
    request.prompt = group.prompt;
    for (size_t j = 0; j < group.completions.size(); ++j) {
      request.sampling.seed = orders[i].seeds[j];
      completions[engine->Add(request)] = &group.completions[j];
    }
  }
  cluster::Together([&] {
    while (!engine->idle() && !(shared ? stop() : cluster::Any(stop()))) {
      for (const EngineOutput& output : engine->Step()) Extend(*completions.at(output.request), output);
    }
  });
  if (cluster::Any(!engine->idle())) return std::nullopt;
  return shared ? GatherShares(std::move(groups), orders.size()) : groups;
}

}  // namespace weft
