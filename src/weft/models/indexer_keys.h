#pragma once

#include "weft/config/config.h"
#include "weft/nn/indexer.h"

// From the config to the indexer's options.
namespace weft {

// For Family::keys.
inline constexpr std::string_view kIndexerKeys =
    "use_indexer|indexer_n_heads|indexer_head_dim|indexer_topk|indexer_loss_scaling_factor|indexer_sparse_training";

inline IndexerOptions IndexerOf(const Config& c) {
  return {.heads = c.use_indexer ? c.indexer_n_heads : 0,
          .head_size = c.indexer_head_dim,
          .count = c.indexer_topk,
          .interleaved = c.indexer_rope_interleave,
          .loss_weight = c.indexer_loss_scaling_factor,
          .warms_up = !c.indexer_sparse_training};
}

}  // namespace weft
