#pragma once

#include "weft/nn/pass.h"

// Engram (arXiv:2601.07372): a memory that is addressed by hashes of the last few tokens.
namespace weft {

struct EngramOptions {
  std::vector<int64_t> layers;
  std::vector<int64_t> least_rows;  // Of a table of 2-grams, of 3-grams, and so on.
  int64_t heads = 0;                // Tables for each of those sizes.
  int64_t head_size = 0;
  int64_t taps = 0;
  int64_t seed = 0;
  int64_t vocabulary = 0;
  double norm_epsilon = 1e-5;
};

// What `layer`, which is one of the options', adds to the residual. x is that residual after a norm, with or without an
// axis of streams.
Tensor Engram(const Scope& scope, const Pass& pass, const Tensor& x, int64_t layer, const EngramOptions& options);

}  // namespace weft
