#pragma once

#include "weft/models/flops.h"
#include "weft/nn/engram.h"
#include "weft/nn/hyper_connections.h"

// From the config to the options of hyper-connections and Engram. Each throws a UsageError if its keys do not fit.
namespace weft {

// For Family::keys.
inline constexpr std::string_view kHyperConnectionKeys = "mhc_expansion_rate|sinkhorn_iterations|enable_mhc_lite";
inline constexpr std::string_view kEngramKeys =
    "engram_layers|engram_max_ngram_size|engram_num_heads|engram_head_dim|engram_vocab_bases|engram_kernel_size|"
    "engram_seed";

HyperConnectionOptions HyperConnectionsOf(const Config& config);
EngramOptions EngramOf(const Config& config);

bool HasEngram(const Config& config, int64_t layer);

// Nothing for a layer without one.
Work EngramWork(const Config& config, int64_t layer);

}  // namespace weft
