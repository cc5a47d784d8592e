#pragma once

#include "weft/models/family.h"
#include "weft/nn/indexer.h"

// What DeepSeek's two families share.
namespace weft {

// For Family::keys.
inline constexpr std::string_view kIndexerKeys =
    "use_indexer|indexer_n_heads|indexer_head_dim|indexer_topk|indexer_loss_scaling_factor|indexer_sparse_training";

IndexerOptions IndexerOf(const Config& config);

// Checks a list of a config.json that only repeats what other fields say, and takes it out.
void ExpectEach(HubFields& fields, std::string_view field, const std::function<std::string_view(int64_t)>& item);

}  // namespace weft
