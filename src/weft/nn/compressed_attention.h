#pragma once

#include "weft/nn/indexer.h"
#include "weft/nn/layers.h"

// DeepSeek V4's attention. A token has one vector, which is the key and the value of all heads. Beside a window of
// those, a layer may see summaries of its whole past, one for each few tokens.
namespace weft {

struct CompressedAttentionOptions {
  int64_t heads = 0;
  int64_t head_size = 0;
  int64_t query_rank = 0;
  int64_t groups = 0;  // Of heads, each projected to `group_rank` on the way out.
  int64_t group_rank = 0;
  int64_t window = 0;
  int64_t ratio = 0;  // Tokens for each summary; 0 for no summaries.
  RotaryOptions rotary;
  NormOptions norm;
  IndexerOptions indexer;  // With one, it chooses among the summaries, and each of those also covers the one before.
};

// The pass must be neither narrowed nor rotating.
Tensor CompressedAttention(const Scope& scope, const Pass& pass, const Tensor& x,
                           const CompressedAttentionOptions& options);

}  // namespace weft
