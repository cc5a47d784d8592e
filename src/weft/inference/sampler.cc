#include "weft/inference/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>

#include "weft/base/error.h"
#include "weft/base/random.h"
#include "weft/inference/kernels/logits.h"

namespace weft {
namespace {

constexpr double kHuge = 1e30;  // What stands for more than float32 can safely hold.
constexpr float kLowest = std::numeric_limits<float>::lowest();

int32_t Likeliest(std::span<const float> logits) {
  const int64_t best = cpu::FindLargest(logits);
  Require(best >= 0,
          "the model's logits are not finite: its weights have diverged, or overflow the dtype. Try dtype=float32");
  return static_cast<int32_t>(best);
}

// The likeliest first, and of equals the lowest.
std::vector<int32_t> TopIds(std::span<const float> logits, int64_t count) {
  std::vector<int32_t> ids;
  const auto better = [&](int32_t a, int32_t b) { return std::pair(-logits[a], a) < std::pair(-logits[b], b); };
  float bar = kLowest;
  for (int32_t id = 0; id < std::ssize(logits); ++id) {
    if (logits[id] < bar) continue;
    ids.push_back(id);
    if (std::ssize(ids) < 2 * count) continue;
    std::ranges::nth_element(ids, ids.begin() + count - 1, better);
    ids.resize(count);
    bar = logits[ids.back()];
  }
  std::ranges::sort(ids, better);
  ids.resize(std::min<int64_t>(count, std::ssize(ids)));
  return ids;
}

}  // namespace

std::span<const float> Sampler::Adjust(std::span<const float> logits, const SamplingOptions& o,
                                       std::span<const int32_t> tokens, int64_t prompt_length) {
  const bool penalizes = o.presence_penalty != 0 || o.frequency_penalty != 0 || o.repetition_penalty != 1;
  if (!penalizes && o.logit_bias.empty()) return logits;
  Likeliest(logits);  // Or the clamp would hide an infinity.
  adjusted_.assign(logits.begin(), logits.end());
  const auto change = [&](int32_t id, const auto& to) {
    if (id < std::ssize(logits)) adjusted_[id] = static_cast<float>(std::clamp(to(adjusted_[id]), -kHuge, kHuge));
  };
  for (const auto& [id, bias] : o.logit_bias) change(id, [&](double logit) { return logit + bias; });
  if (!penalizes) return adjusted_;

  std::map<int32_t, int> counts;  // In the new text.
  for (int64_t i = o.repetition_penalty != 1 ? 0 : prompt_length; i < std::ssize(tokens); ++i) {
    counts[tokens[i]] += i >= prompt_length ? 1 : 0;
  }
  for (const auto& [id, count] : counts) {
    change(id, [&](double logit) {
      const double damped = logit > 0 ? logit / o.repetition_penalty : logit * o.repetition_penalty;
      return damped - count * o.frequency_penalty - (count > 0 ? o.presence_penalty : 0);
    });
  }
  return adjusted_;
}

double Sampler::Weigh(std::span<const float> logits, float top, double temperature) {
  weights_.resize(logits.size());
  return cpu::SumExponentials(logits, top, static_cast<float>(std::clamp(1 / temperature, 1 / kHuge, kHuge)),
                              weights_.data());
}

// The weights are binned by their leading bits, so that only the bin in which the nucleus ends is sorted.
float Sampler::LowestInNucleus(std::span<const float> logits, double mass) {
  const auto bin_of = [](float weight) { return std::bit_cast<uint32_t>(weight) >> 18; };
  bins_.assign(bin_of(1) + 1, 0);
  for (const float weight : weights_) bins_[bin_of(weight)] += weight;
  uint32_t last = bin_of(1);
  for (; last > 0 && bins_[last] < mass; --last) mass -= bins_[last];

  std::vector<std::pair<float, float>> edge;
  for (size_t i = 0; i < logits.size(); ++i) {
    if (bin_of(weights_[i]) == last) edge.emplace_back(logits[i], weights_[i]);
  }
  std::ranges::sort(edge, std::greater());
  for (const auto& [logit, weight] : edge) {
    mass -= weight;
    if (mass <= 0) return logit;
  }
  return edge.empty() ? kLowest : edge.back().first;
}

int32_t Sampler::Sample(std::span<const float> logits, const SamplingOptions& options, std::span<const int32_t> tokens,
                        int64_t prompt_length) {
  logits = Adjust(logits, options, tokens, prompt_length);
  int32_t winner = Likeliest(logits);
  if (options.temperature == 0) return winner;
  const float top = logits[winner];

  std::vector<int32_t> ids;  // Of the logits, unless they are still all.
  if (options.top_k > 0 && options.top_k < std::ssize(logits)) {
    ids = TopIds(logits, options.top_k);
    kept_.clear();
    for (const int32_t id : ids) kept_.push_back(logits[id]);
    logits = kept_;
  }
  float lowest = kLowest;
  if (options.nucleus_p < 1) {
    const double total = Weigh(logits, top, options.tempered_nucleus ? options.temperature : 1);
    lowest = LowestInNucleus(logits, options.nucleus_p * total);
  }
  Weigh(logits, top, options.temperature);

  // A race, in which each token arrives after an exponential time at the rate of its weight: the Gumbel-max trick. A
  // token's bits are its own, so two models that nearly agree pick the same token, and a draft is accepted.
  const Random random = Random(options.seed).Fork(tokens.size());
  double earliest = kHuge;
  for (int32_t i = 0; i < std::ssize(logits); ++i) {
    if (logits[i] < lowest) continue;
    const int32_t id = ids.empty() ? i : ids[i];
    const double uniform = random.Uniform(id);
    if (uniform >= earliest * weights_[i]) continue;  // Its time is later still, and needs no logarithm.
    if (const double time = -std::log1p(-uniform) / weights_[i]; time < earliest) {
      earliest = time;
      winner = id;
    }
  }
  return winner;
}

ScoredToken Score(std::span<const float> logits, int32_t id, int64_t top, int64_t known, double temperature) {
  const float largest = logits[Likeliest(logits)];
  const double log_sum = largest / temperature +
                         std::log(cpu::SumExponentials(logits, largest, static_cast<float>(1 / temperature), nullptr));
  const auto log_prob = [&](int32_t of) { return static_cast<float>(logits[of] / temperature - log_sum); };
  ScoredToken token{id, log_prob(id)};
  if (top == 0) return token;
  for (const int32_t other : TopIds(logits.first(known), top)) token.top.push_back({other, log_prob(other)});
  return token;
}

}  // namespace weft
