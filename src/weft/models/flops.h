#pragma once

#include "weft/config/config.h"

// A model's arithmetic as MaxText counts it, in multiply-adds of the forward pass.
namespace weft {

struct Work {
  double weights = 0;    // For each token.
  double attention = 0;  // For each row of max_target_length.

  Work operator+(const Work& other) const { return {weights + other.weights, attention + other.attention}; }
};

Work MlpWork(const Config& config, int64_t width);

// The router, the active experts and the shared ones if the layer has experts, and otherwise its MLP.
Work FeedForwardWork(const Config& config, int64_t layer);

// The pairs of a query and a key that it sees in one row, where `window` or `chunk` bounds it unless 0.
double CountPairs(const Config& config, int64_t window = 0, int64_t chunk = 0);

// The four projections, and the two products over the pairs that the layer sees.
Work AttentionWork(const Config& config, int64_t layer);

// The sum of those two.
Work UsualWork(const Config& config, int64_t layer);

}  // namespace weft
