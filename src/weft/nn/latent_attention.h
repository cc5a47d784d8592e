#pragma once

#include "weft/nn/indexer.h"
#include "weft/nn/layers.h"

// Multi-head latent attention (arXiv:2405.04434). Every head's key and value are made from one narrow latent of the
// token, and all heads share the part of the key that rotates. The cache holds only those two.
namespace weft {

struct LatentAttentionOptions {
  int64_t heads = 0;
  int64_t query_rank = 0;  // 0 for queries without a latent.
  int64_t kv_rank = 0;
  int64_t still_size = 0;  // Of a query or key, beside what rotates.
  int64_t rotary_size = 0;
  int64_t value_size = 0;
  double scale = 1;  // On the scores.
  NormOptions norm;
  IndexerOptions indexer;
  double score_limit = 0;  // For QK clip (arXiv:2507.20534); 0 for none.
};

Tensor LatentAttention(const Scope& scope, const Pass& whole, const Tensor& x, const LatentAttentionOptions& options);

}  // namespace weft
