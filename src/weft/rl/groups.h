#pragma once

#include <span>

#include "weft/config/config.h"
#include "weft/data/batch.h"

// The completions of a prompt, on their way into a training batch.
namespace weft {

struct Completion {
  int64_t turns() const { return std::ssize(replies) + 1; }
  bool IsSampled(int64_t token) const;
  int64_t sampled() const;  // How many tokens are.

  std::vector<int32_t> tokens;   // With the one that ended it.
  std::vector<float> log_probs;  // The sampler's, at its temperature.
  bool finished = false;
  double reward = 0;
  std::vector<std::pair<int64_t, int64_t>> replies;  // Where each begins and ends among the tokens. They carry no loss.
};

struct PromptGroup {
  // Each reward's distance from their mean, in sample standard deviations.
  std::vector<double> Advantages() const;
  bool IsFlat() const;  // All rewards are equal.

  std::vector<int32_t> prompt;
  std::vector<Completion> completions;
};

// The float32 columns of Batch::extras.
enum RolloutColumn : uint8_t { kAdvantages, kSampledLogProbs };

// Whether a row holds a prompt once, for all its completions there. The prompt but for its last token is then a
// segment, and each completion is a later one whose positions go on from it. It takes a model in which nothing but
// plain attention looks at other tokens.
bool SharesPrompts(const Config& config);

// The most rows that a batch can fill, if its prompts and completions are no longer than these.
int64_t MostRows(const Config& config, int64_t prompt_length, int64_t completion_length);

// Fills the first parts of gradient accumulation first, so that the others cost nothing. Returns the tokens in all
// rows.
int64_t PackGroups(const Config& config, std::span<const PromptGroup> groups, Batch& batch);

}  // namespace weft
