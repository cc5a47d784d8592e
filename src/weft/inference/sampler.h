#pragma once

#include <span>

#include "weft/inference/request.h"

namespace weft {

// Picks tokens. It keeps nothing between calls but scratch memory.
class Sampler {
 public:
  // The token that follows `tokens`, of which the first `prompt_length` are the prompt.
  int32_t Sample(std::span<const float> logits, const SamplingOptions& options, std::span<const int32_t> tokens,
                 int64_t prompt_length);

 private:
  std::span<const float> Adjust(std::span<const float> logits, const SamplingOptions& options,
                                std::span<const int32_t> tokens, int64_t prompt_length);
  double Weigh(std::span<const float> logits, float top, double temperature);
  float LowestInNucleus(std::span<const float> logits, double mass);

  std::vector<float> adjusted_, kept_, weights_;
  std::vector<double> bins_;
};

// The log-probability of `id` among all logits, and the `top` likeliest of the first `known`.
ScoredToken Score(std::span<const float> logits, int32_t id, int64_t top, int64_t known, double temperature = 1);

}  // namespace weft
