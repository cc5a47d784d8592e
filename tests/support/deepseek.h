#pragma once

#include "weft/config/config.h"

// Changes that make a tiny config one of DeepSeek's.
namespace weft {

inline Strings operator+(Strings keys, const Strings& more) {
  keys.insert(keys.end(), more.begin(), more.end());
  return keys;
}

inline const Strings kFewExperts{"num_experts=4",     "num_experts_per_tok=2", "base_moe_mlp_dim=8",
                                 "shared_experts=1",  "routed_bias=true",      "routed_score_func=sigmoid",
                                 "qk_rope_head_dim=4"};

inline const Strings kLatent =
    kFewExperts +
    Strings{"decoder_block=deepseek",   "attention_type=mla",       "head_dim=128", "base_num_query_heads=4",
            "base_num_kv_heads=4",      "kv_lora_rank=16",          "v_head_dim=5", "qk_nope_head_dim=6",
            "first_num_dense_layers=1", "base_num_decoder_layers=3"};

inline const Strings kIndexer{"use_indexer=true", "q_lora_rank=8", "indexer_n_heads=4", "indexer_head_dim=6",
                              "indexer_topk=3"};
inline const Strings kTaught{"indexer_sparse_training=true", "indexer_loss_scaling_factor=0.5"};

inline const Strings kEngram{"mhc_expansion_rate=2", "sinkhorn_iterations=2", "engram_layers=[1]",
                             "engram_num_heads=2",   "engram_head_dim=4",     "engram_vocab_bases=[11,17]"};

// Its layers see no summaries, chosen ones and all, and the last four are stacked.
inline const Strings kCompressed = kFewExperts + kIndexer +
                                   Strings{"decoder_block=deepseek4",
                                           "attention_type=compressed",
                                           "base_num_query_heads=4",
                                           "base_num_kv_heads=1",
                                           "head_dim=6",
                                           "sliding_window_size=5",
                                           "o_groups=2",
                                           "o_lora_rank=4",
                                           "mhc_expansion_rate=2",
                                           "sinkhorn_iterations=2",
                                           "mlp_activations_limit=2",
                                           "first_num_hash_layers=1",
                                           "base_num_decoder_layers=5",
                                           "compress_ratios=[0,6,4,6,4]"};

// While a new model's streams are all alike, how they are read and mixed does not matter, so those weights' gradients
// are mostly rounding.
inline bool BlendsStreams(const std::string& weight) {
  return weight.find("/mhc_") != weight.npos &&
         (weight.find("/pre_") != weight.npos || weight.find("/res_") != weight.npos);
}

}  // namespace weft
