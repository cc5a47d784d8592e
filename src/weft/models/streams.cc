#include "weft/models/streams.h"

#include <algorithm>

#include "weft/config/words.h"

namespace weft {
namespace {

constexpr int64_t kMostPermutedStreams = 6;
constexpr int64_t kMostRows = 1 << 24;       // Of a table, so that a sum of 64 remainders fits in an int32.
constexpr int64_t kMostRowsInAll = 1 << 30;  // Of a layer's tables.

}  // namespace

HyperConnectionOptions HyperConnectionsOf(const Config& c) {
  Require<UsageError>(!c.enable_mhc_lite || c.mhc_expansion_rate <= kMostPermutedStreams,
                      "enable_mhc_lite has a weight for each permutation of the streams, so mhc_expansion_rate must be "
                      "at most {}",
                      kMostPermutedStreams);
  return {c.mhc_expansion_rate, c.sinkhorn_iterations, c.enable_mhc_lite, c.normalization_layer_epsilon};
}

EngramOptions EngramOf(const Config& c) {
  EngramOptions o{.layers = Numbers("engram_layers", c.engram_layers, 0, c.num_decoder_layers - 1),
                  .least_rows = Numbers("engram_vocab_bases", c.engram_vocab_bases, 1, kMostRows),
                  .heads = c.engram_num_heads,
                  .head_size = c.engram_head_dim,
                  .taps = c.engram_kernel_size,
                  .seed = c.engram_seed,
                  .vocabulary = c.vocab_size,
                  .norm_epsilon = c.normalization_layer_epsilon};
  if (o.layers.empty()) return o;
  Require<UsageError>(std::set(o.layers.begin(), o.layers.end()).size() == o.layers.size(),
                      "engram_layers names a layer twice");
  Require<UsageError>(std::ssize(o.least_rows) == c.engram_max_ngram_size - 1,
                      "engram_vocab_bases needs {} numbers, one for each size from 2 to engram_max_ngram_size",
                      c.engram_max_ngram_size - 1);
  Require<UsageError>(std::ranges::max(o.least_rows) * std::ssize(o.least_rows) * o.heads <= kMostRowsInAll,
                      "a layer's Engram may have {} rows in all. Lower engram_vocab_bases or engram_num_heads",
                      kMostRowsInAll);
  return o;
}

bool HasEngram(const Config& c, int64_t layer) { return std::ranges::count(EngramOf(c).layers, layer) > 0; }

Work EngramWork(const Config& c, int64_t layer) {
  if (!HasEngram(c, layer)) return {};
  const auto memory = static_cast<double>(c.engram_num_heads * c.engram_head_dim * (c.engram_max_ngram_size - 1));
  const auto streams = static_cast<double>(c.mhc_expansion_rate * c.emb_dim);
  return {memory * (streams + static_cast<double>(c.emb_dim)) + static_cast<double>(c.engram_kernel_size) * streams,
          static_cast<double>(c.max_target_length) * streams};
}

}  // namespace weft
