#include "weft/config/presets.h"

#include <fmt/format.h>

#include <algorithm>

#include "weft/config/words.h"

namespace weft {
namespace {

constexpr std::string_view kLlama2 =
    "decoder_block: llama2, mlp_activations: [silu, linear], normalization_layer_epsilon: 1e-5, "
    "logits_via_embedding: false";
constexpr std::string_view kLlama3 =
    "decoder_block: llama2, mlp_activations: [silu, linear], normalization_layer_epsilon: 1e-5, "
    "logits_via_embedding: false, rope_max_timescale: 500000, enable_dropout: false";
constexpr std::string_view kLlama32 =
    "decoder_block: llama2, mlp_activations: [silu, linear], normalization_layer_epsilon: 1e-5, "
    "logits_via_embedding: true, normalize_embedding_logits: false, rope_max_timescale: 500000, rope_type: llama3.1, "
    "llama3_rope_factor: 32";
constexpr std::string_view kMistral =
    "decoder_block: mistral, mlp_activations: [silu, linear], normalization_layer_epsilon: 1e-5, "
    "logits_via_embedding: false, rope_max_timescale: 1000000, enable_dropout: false";
constexpr std::string_view kQwen2 =
    "decoder_block: qwen2, mlp_activations: [silu, linear], normalization_layer_epsilon: 1e-6, "
    "normalize_embedding_logits: false, rope_max_timescale: 1000000, attention_bias: true";
constexpr std::string_view kQwen3 =
    "decoder_block: qwen3, mlp_activations: [silu, linear], normalization_layer_epsilon: 1e-6, "
    "normalize_embedding_logits: false, rope_max_timescale: 1000000, use_qk_norm: true";
constexpr std::string_view kMixtral =
    "decoder_block: mixtral, mlp_activations: [silu, linear], normalization_layer_epsilon: 1e-5, "
    "logits_via_embedding: false, rope_max_timescale: 1000000, enable_dropout: false, num_experts: 8, "
    "num_experts_per_tok: 2";
constexpr std::string_view kQwen3Moe =
    "decoder_block: qwen3_moe, mlp_activations: [silu, linear], normalization_layer_epsilon: 1e-6, "
    "rope_max_timescale: 10000000, use_qk_norm: true, enable_dropout: false, num_experts: 128, num_experts_per_tok: 8, "
    "base_moe_mlp_dim: 768, norm_topk_prob: true";
constexpr std::string_view kQwen35 =
    "decoder_block: qwen3_5, normalization_layer_epsilon: 1e-6, rope_max_timescale: 10000000, "
    "partial_rotary_factor: 0.25, enable_dropout: false, inhomogeneous_layer_cycle_interval: 4, "
    "gdn_conv_kernel_dim: 4, gdn_key_head_dim: 128, gdn_value_head_dim: 128, gdn_num_key_heads: 16, "
    "gdn_num_value_heads: 32";
constexpr std::string_view kEnvy =
    "decoder_block: envy, mlp_activations: [silu, linear], normalization_layer_epsilon: 1e-5, "
    "logits_via_embedding: true, rope_max_timescale: 500000, use_qk_norm: true, use_post_ffw_norm: true, "
    "enable_dropout: false, num_experts_per_tok: 1, interleave_moe_layer_step: 2, "
    "inhomogeneous_layer_cycle_interval: 2";
constexpr std::string_view kGemma =
    "decoder_block: gemma, mlp_activations: [gelu, linear], normalization_layer_epsilon: 1e-6, "
    "logits_via_embedding: true";
constexpr std::string_view kGemma2 =
    "decoder_block: gemma2, mlp_activations: [gelu, linear], normalization_layer_epsilon: 1e-6, "
    "logits_via_embedding: true, use_post_attn_norm: true, use_post_ffw_norm: true, sliding_window_size: 4096, "
    "attn_logits_soft_cap: 50, final_logits_soft_cap: 30";
constexpr std::string_view kGemma3 =
    "decoder_block: gemma3, mlp_activations: [gelu, linear], normalization_layer_epsilon: 1e-6, "
    "logits_via_embedding: true, use_post_attn_norm: true, use_post_ffw_norm: true, sliding_window_size: 1024, "
    "rope_max_timescale: 1000000, rope_linear_scaling_factor: 8, local_rope_max_timescale: 10000";
constexpr std::string_view kGemma4 =
    "decoder_block: gemma4, mlp_activations: [gelu, linear], normalization_layer_epsilon: 1e-6, "
    "logits_via_embedding: true, use_post_attn_norm: true, use_post_ffw_norm: true, sliding_window_size: 1024, "
    "global_head_dim: 512, share_kv_projections: true, v_norm_with_scale: false, final_logits_soft_cap: 30, "
    "rope_max_timescale: 1000000, global_rope_max_timescale: 1000000, local_rope_max_timescale: 10000, "
    "global_rope_proportion: 0.25, local_rope_proportion: 1";
constexpr std::string_view kGemma4Small =
    "decoder_block: gemma4_small, mlp_activations: [gelu, linear], normalization_layer_epsilon: 1e-6, "
    "logits_via_embedding: true, use_post_attn_norm: true, use_post_ffw_norm: true, sliding_window_size: 512, "
    "global_head_dim: 512, v_norm_with_scale: false, final_logits_soft_cap: 30, rope_max_timescale: 1000000, "
    "global_rope_max_timescale: 1000000, local_rope_max_timescale: 10000, global_rope_proportion: 0.25, "
    "local_rope_proportion: 1, hidden_size_per_layer_input: 256, vocab_size_per_layer_input: 262144";
constexpr std::string_view kGptOss =
    "decoder_block: gpt_oss, mlp_activations: [sigmoid, linear], normalization_layer_epsilon: 1e-5, "
    "logits_via_embedding: false, enable_dropout: false, inhomogeneous_layer_cycle_interval: 2, "
    "sliding_window_size: 128, attention_bias: true, attention_sink: true, base_moe_mlp_dim: 2880, "
    "num_experts_per_tok: 4, mlp_activations_limit: 7, mlp_bias: true, routed_bias: true, rope_type: yarn, "
    "rope_max_timescale: 150000, rope_factor: 32, rope_interleave: false, rope_truncate: false, "
    "rope_attention_scaling: true, max_position_embeddings: 131072";
constexpr std::string_view kLlama4 =
    "decoder_block: llama4, mlp_activations: [silu, linear], normalization_layer_epsilon: 1e-5, "
    "enable_dropout: false, inhomogeneous_layer_cycle_interval: 4, nope_layer_interval: 4, temperature_tuning: true, "
    "chunk_attn_window_size: 8192, base_moe_mlp_dim: 8192, num_experts_per_tok: 1, shared_experts: 1, "
    "rope_max_timescale: 500000, rope_type: llama3.1";
constexpr std::string_view kOlmo3 =
    "decoder_block: olmo3, mlp_activations: [silu, linear], normalization_layer_epsilon: 1e-6, "
    "logits_via_embedding: false, normalize_embedding_logits: false, use_qk_norm: true, sliding_window_size: 4096, "
    "inhomogeneous_layer_cycle_interval: 4, rope_max_timescale: 500000, rope_interleave: false, "
    "rope_attention_scaling: true";
constexpr std::string_view kDeepSeek =
    "decoder_block: deepseek, attention_type: mla, mlp_activations: [silu, linear], normalization_layer_epsilon: 1e-6, "
    "logits_via_embedding: false, enable_dropout: false, first_num_dense_layers: 3, base_moe_mlp_dim: 2048, "
    "num_experts: 256, num_experts_per_tok: 8, shared_experts: 1, routed_scaling_factor: 2.5, "
    "routed_score_func: sigmoid, routed_bias: true, q_lora_rank: 1536, kv_lora_rank: 512, qk_nope_head_dim: 128, "
    "qk_rope_head_dim: 64, v_head_dim: 128, mscale: 1, rope_type: yarn, rope_max_timescale: 10000, rope_factor: 40, "
    "beta_fast: 32, max_position_embeddings: 163840, original_max_position_embeddings: 4096";
constexpr std::string_view kDeepSeek4 =
    "decoder_block: deepseek4, attention_type: compressed, mlp_activations: [silu, linear], mlp_activations_limit: 10, "
    "normalization_layer_epsilon: 1e-6, logits_via_embedding: false, enable_dropout: false, mhc_expansion_rate: 4, "
    "first_num_hash_layers: 3, shared_experts: 1, routed_score_func: sqrtsoftplus, routed_bias: true, "
    "routed_bias_update_rate: 0.001, load_balance_loss_weight: 0.0001, moe_use_megatron_seq_aux_loss: true, "
    "float32_gate_logits: true, use_indexer: true, rope_max_timescale: 10000, compressed_rope_max_timescale: 160000, "
    "compress_ratios: [0, 0, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, "
    "4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4, 128, 4]";
constexpr std::string_view kGpt2 =
    "decoder_block: gpt2, mlp_activations: [gelu], normalization_layer_epsilon: 1e-5, logits_via_embedding: true, "
    "normalize_embedding_logits: false, attention_bias: true, mlp_bias: true, trainable_position_size: 1024";
constexpr std::string_view kGpt3 =
    "decoder_block: gpt3, mlp_activations: [gelu], normalization_layer_epsilon: 1e-5, logits_via_embedding: true, "
    "normalize_embedding_logits: false, fused_qkv: true, enable_dropout: false, opt_type: adam_pax";

constexpr std::string_view kNoDropout = "enable_dropout: false";
constexpr std::string_view kTied = "logits_via_embedding: true";
constexpr std::string_view kUntied = "logits_via_embedding: false";
constexpr std::string_view kTiedNoDropout = "logits_via_embedding: true, enable_dropout: false";
constexpr std::string_view kUntiedNoDropout = "logits_via_embedding: false, enable_dropout: false";
constexpr std::string_view kLongQwen = "logits_via_embedding: true, enable_dropout: false, rope_max_timescale: 5000000";
constexpr std::string_view kShortGpt3 = "trainable_position_size: 16384, max_target_length: 1024";
constexpr std::string_view kLongOlmo =
    "rope_type: yarn, rope_factor: 8, original_max_position_embeddings: 8192, max_position_embeddings: 65536";
constexpr std::string_view kLlama31Rope = "rope_type: llama3.1";
constexpr std::string_view kOlmoNorms = "qk_norm_across_heads: true";

// clang-format off
constexpr Preset kPresets[] = {
    //                                      width heads  kv head    MLP layers vocabulary
    {"llama2-7b",                  kLlama2,  4096,  32, 32, 128, 11008,  32,  32000, "enable_dropout: false, logical_axis_rules: [[norm, fsdp]]"},
    {"llama2-13b",                 kLlama2,  5120,  40, 40, 128, 13824,  40,  32000, kNoDropout},
    {"llama2-70b",                 kLlama2,  8192,  64,  8, 128, 28672,  80,  32000, "logical_axis_rules: [[norm, fsdp]]"},
    {"llama3-8b",                  kLlama3,  4096,  32,  8, 128, 14336,  32, 128256},
    {"llama3-70b",                 kLlama3,  8192,  64,  8, 128, 28672,  80, 128256},
    {"llama3-405b",                kLlama3, 16384, 128,  8, 128, 53248, 126, 128256},
    {"llama3.1-8b|llama3.1-8b-Instruct",
                                   kLlama3,  4096,  32,  8, 128, 14336,  32, 128256, "", kLlama31Rope},
    {"llama3.1-70b|llama3.1-70b-Instruct",
                                   kLlama3,  8192,  64,  8, 128, 28672,  80, 128256, "", kLlama31Rope},
    {"llama3.1-405b",              kLlama3, 16384, 128,  8, 128, 53248, 126, 128256, "", kLlama31Rope},
    {"llama3.2-1b",                kLlama32, 2048,  32,  8,  64,  8192,  16, 128256},
    {"llama3.2-3b",                kLlama32, 3072,  24,  8, 128,  8192,  28, 128256},
    {"llama3.3-70b",               kLlama3,  8192,  64,  8, 128, 28672,  80, 128256, "", kLlama31Rope},
    {"mistral-7b",                 kMistral, 4096,  32,  8, 128, 14336,  32,  32000},
    {"mixtral-8x7b",               kMixtral, 4096,  32,  8, 128, 14336,  32,  32000, "base_moe_mlp_dim: 14336"},
    {"mixtral-8x22b",              kMixtral, 6144,  48,  8, 128, 16384,  56,  32768, "base_moe_mlp_dim: 16384"},
    {"qwen2.5-1.5b",               kQwen2,   1536,  12,  2, 128,  8960,  28, 151936, kTied},
    {"qwen2.5-7b",                 kQwen2,   3584,  28,  4, 128, 18944,  28, 152064, kUntied},
    {"qwen2.5-14b",                kQwen2,   5120,  40,  8, 128, 13824,  48, 152064, kUntied},
    {"qwen3-0.6b",                 kQwen3,   1024,  16,  8, 128,  3072,  28, 151936, kTiedNoDropout},
    {"qwen3-1.7b|qwen3-1.7b-base", kQwen3,   2048,  16,  8, 128,  6144,  28, 151936, kTiedNoDropout},
    {"qwen3-4b|qwen3-4b-base",     kQwen3,   2560,  32,  8, 128,  9728,  36, 151936, kTiedNoDropout},
    {"qwen3-4b-thinking-2507",     kQwen3,   2560,  32,  8, 128,  9728,  36, 151936, kLongQwen},
    {"qwen3-8b|qwen3-8b-base",     kQwen3,   4096,  32,  8, 128, 12288,  36, 151936, kUntiedNoDropout},
    {"qwen3-14b|qwen3-14b-base",   kQwen3,   5120,  40,  8, 128, 17408,  40, 151936, kUntied},
    {"qwen3-32b",                  kQwen3,   5120,  64,  8, 128, 25600,  64, 151936, kUntied},
    {"qwen3-vl-2b",                kQwen3,   2048,  16,  8, 128,  6144,  28, 151936, kLongQwen},
    {"qwen3-vl-4b",                kQwen3,   2560,  32,  8, 128,  9728,  36, 151936, kLongQwen},
    {"qwen3-30b-a3b",              kQwen3Moe, 2048, 32,  4, 128,   768,  48, 151936},
    {"qwen3-30b-a3b-base",         kQwen3Moe, 2048, 32,  4, 128,   768,  48, 151936, "rope_max_timescale: 1000000"},
    {"qwen3-vl-30b-a3b",           kQwen3Moe, 2048, 32,  4, 128,   768,  48, 151936, "rope_max_timescale: 5000000"},
    {"qwen3-omni-30b-a3b",         kQwen3Moe, 2048, 32,  4, 128,   768,  48, 152064,
     "rope_max_timescale: 1000000, max_position_embeddings: 65536"},
    {"qwen3-235b-a22b",            kQwen3Moe, 4096, 64,  4, 128,  1536,  94, 151936,
     "base_moe_mlp_dim: 1536, rope_max_timescale: 5000000, load_balance_loss_weight: 0.001"},
    {"qwen3-480b-a35b",            kQwen3Moe, 6144, 96,  8, 128,  2560,  62, 151936, "base_moe_mlp_dim: 2560, num_experts: 160"},
    {"qwen3-custom-30b-a3b",       kQwen3Moe, 2048, 16,  2, 256,  2048,  48, 151936,
     "decoder_block: qwen3_custom_moe, base_moe_mlp_dim: 2048, attention_output_dim: 768, moe_expert_input_dim: 768"},
    {"qwen3-next-80b-a3b",         kQwen35,  2048,  16,  2, 256,   512,  48, 151936,
     "decoder_block: qwen3_next, base_moe_mlp_dim: 512, num_experts: 512, num_experts_per_tok: 10, shared_experts: 1, norm_topk_prob: true"},
    {"qwen3.5-9b",                 kQwen35,  4096,  16,  4, 256, 12288,  32, 248320, "logits_via_embedding: false, normalize_embedding_logits: false"},
    {"qwen3.5-35b-a3b",            kQwen35,  2048,  16,  2, 256,   512,  40, 248320,
     "base_moe_mlp_dim: 512, num_experts: 256, num_experts_per_tok: 8, shared_experts: 1, norm_topk_prob: true"},
    {"qwen3.5-397b-a17b",          kQwen35,  4096,  32,  2, 256,  1024,  60, 248320,
     "base_moe_mlp_dim: 1024, num_experts: 512, num_experts_per_tok: 10, shared_experts: 1, norm_topk_prob: true, gdn_num_value_heads: 64"},
    {"envy-test",                  kEnvy,       8,   4,  2, 128,    16,   4,     32, "base_moe_mlp_dim: 16, num_experts: 8, sparse_matmul: false"},
    {"envy-switch-base",           kEnvy,    1536,  12, 12, 128,  6144,  12,  32768, "base_moe_mlp_dim: 6144, num_experts: 128, load_balance_loss_weight: 0.01"},
    {"envy-switch-large",          kEnvy,    2048,  16, 16, 128,  8192,  24,  32768, "base_moe_mlp_dim: 8192, num_experts: 128, load_balance_loss_weight: 0.01"},
    {"envy-switch-xxl",            kEnvy,    8192,  64,  8, 128, 20480,  24,  32768, "base_moe_mlp_dim: 20480, num_experts: 64, load_balance_loss_weight: 0.01"},
    {"gemma-2b",                   kGemma,   2048,   8,  1, 256, 16384,  18, 256128},
    {"gemma-7b",                   kGemma,   3072,  16, 16, 256, 24576,  28, 256128},
    {"gemma2-2b",                  kGemma2,  2304,   8,  4, 256,  9216,  13, 256128},
    {"gemma2-9b",                  kGemma2,  3584,  16,  8, 256, 14336,  21, 256128},
    {"gemma2-27b",                 kGemma2,  4608,  32, 16, 128, 36864,  23, 256128},
    {"gemma3-4b",                  kGemma3,  2560,   8,  4, 256, 10240,  34, 262144},
    {"gemma3-12b",                 kGemma3,  3840,  16,  8, 256, 15360,  48, 262144},
    {"gemma3-27b",                 kGemma3,  5376,  32, 16, 128, 21504,  62, 262144, "", "query_pre_attn_scalar: 168"},
    {"gemma4-e2b",                 kGemma4Small, 1536, 8, 1, 256, 6144,  35, 262144,
     "num_kv_shared_layers: 20, use_double_wide_mlp: true",
     "inhomogeneous_layer_cycle_interval: 5, standardize_for_vit: false, use_clipped_linears_for_vit: true, use_bidirectional_image_attention: false"},
    {"gemma4-e4b",                 kGemma4Small, 2560, 8, 2, 256, 10240, 42, 262144,
     "num_kv_shared_layers: 18, use_double_wide_mlp: false",
     "standardize_for_vit: false, use_clipped_linears_for_vit: true, use_bidirectional_image_attention: false"},
    {"gemma4-26b",                 kGemma4,  2816,  16,  8, 256,  2112,  30, 262144,
     "global_num_kv_heads: 2, num_experts: 128, num_experts_per_tok: 8, base_moe_mlp_dim: 704, shared_experts: 1, "
     "norm_topk_prob: true, load_balance_loss_weight: 0.001"},
    {"gemma4-31b",                 kGemma4,  5376,  32, 16, 256, 21504,  60, 262144, "global_num_kv_heads: 4"},
    {"gpt-oss-20b",                kGptOss,  2880,  64,  8,  64,  2880,  24, 201088, "num_experts: 32"},
    {"gpt-oss-120b",               kGptOss,  2880,  64,  8,  64,  2880,  36, 201088, "num_experts: 128"},
    {"llama4-17b-16e",             kLlama4,  5120,  40,  8, 128,  8192,  48, 202048,
     "num_experts: 16, interleave_moe_layer_step: 1, use_qk_norm: true"},
    {"llama4-17b-128e",            kLlama4,  5120,  40,  8, 128, 16384,  48, 202048,
     "num_experts: 128, interleave_moe_layer_step: 2, use_qk_norm: false, rope_use_scale: false"},
    {"olmo3-7b",                   kOlmo3,   4096,  32, 32, 128, 11008,  32, 100278, kLongOlmo, kOlmoNorms},
    {"olmo3-7b-pt",                kOlmo3,   4096,  32, 32, 128, 11008,  32, 100278,
     "rope_type: default, rope_truncate: false, max_position_embeddings: 8192", kOlmoNorms},
    {"olmo3-32b",                  kOlmo3,   5120,  40,  8, 128, 27648,  64, 100278, kLongOlmo, kOlmoNorms},
    {"gpt2",                       kGpt2,     768,  12, 12,  64,  3072,  12,  50257, "max_target_length: 1024"},
    {"gpt3-52k",                   kGpt3,      16,   2,  2,   8,    64,   1,   1024, "trainable_position_size: 2048, attention: dot_product"},
    {"deepseek2-16b",              kDeepSeek, 2048,  16,  16, 128, 10944, 27, 102400,
     "first_num_dense_layers: 1, base_moe_mlp_dim: 1408, num_experts: 64, num_experts_per_tok: 6, shared_experts: 2, "
     "routed_scaling_factor: 1, routed_score_func: softmax, routed_bias: false, q_lora_rank: 0, mscale: 0.707"},
    {"deepseek2-236b",             kDeepSeek, 5120, 128, 128, 128, 12288, 60, 102400,
     "first_num_dense_layers: 1, base_moe_mlp_dim: 1536, num_experts: 160, num_experts_per_tok: 6, shared_experts: 2, "
     "routed_scaling_factor: 16, routed_score_func: softmax, routed_bias: false, mscale: 0.707"},
    {"deepseek3-671b",             kDeepSeek, 7168, 128, 128, 128, 18432, 61, 129280},
    {"deepseek3-671b-2dfsdp",      kDeepSeek, 7168, 128, 128, 128, 18432, 61, 129280},
    {"deepseek3-671b-batchsplit",  kDeepSeek, 7168, 128, 128, 128, 18432, 61, 129280,
     "n_routing_groups: 8, topk_routing_group: 4"},
    {"deepseek3-test",             kDeepSeek,  512, 128, 128, 128, 18432, 61, 129280, "base_moe_mlp_dim: 512"},
    {"deepseek3-tiny",             kDeepSeek,   64,   4,   4, 128,    64, 61, 129280,
     "base_moe_mlp_dim: 64, num_experts: 16, q_lora_rank: 32, kv_lora_rank: 16"},
    {"deepseek3.2-671b",           kDeepSeek, 7168, 128, 128, 128, 18432, 61, 129280,
     "use_indexer: true, indexer_n_heads: 64, indexer_head_dim: 128, indexer_topk: 2048"},
    {"deepseek-custom",            kDeepSeek, 1024,  16,  16, 128,  2048,  6, 129280,
     "first_num_dense_layers: 1, base_moe_mlp_dim: 512, num_experts: 16, num_experts_per_tok: 2, q_lora_rank: 384, "
     "kv_lora_rank: 128, qk_nope_head_dim: 32, qk_rope_head_dim: 16, max_position_embeddings: 4096, rope_factor: 1, "
     "use_indexer: true, indexer_n_heads: 16, indexer_head_dim: 64, indexer_topk: 256, mhc_expansion_rate: 4, "
     "engram_layers: [1, 4], engram_num_heads: 8, engram_head_dim: 512, engram_vocab_bases: [226240, 226240]"},
    {"deepseek4-tiny",             kDeepSeek4,  64,   4,   1,  32,    64, 43, 129280,
     "base_moe_mlp_dim: 64, num_experts: 16, num_experts_per_tok: 4, q_lora_rank: 16, qk_rope_head_dim: 32, o_groups: 4, "
     "o_lora_rank: 16, sliding_window_size: 32, indexer_head_dim: 32, indexer_n_heads: 4, indexer_topk: 16, "
     "max_position_embeddings: 4096"},
    {"deepseek4-284b",             kDeepSeek4, 4096, 64,   1, 512,  2048, 43, 129280,
     "base_moe_mlp_dim: 2048, num_experts: 256, num_experts_per_tok: 6, norm_topk_prob: true, routed_scaling_factor: 1.5, "
     "q_lora_rank: 1024, qk_rope_head_dim: 64, o_groups: 8, o_lora_rank: 1024, sliding_window_size: 128, "
     "indexer_head_dim: 128, indexer_n_heads: 64, indexer_topk: 512, rope_type: yarn, rope_factor: 16, "
     "max_position_embeddings: 1048576, original_max_position_embeddings: 65536"},
    {"kimi-k2-1t",                 kDeepSeek, 7168,  64,  64, 128, 18432, 61, 163840,
     "first_num_dense_layers: 1, num_experts: 384, routed_scaling_factor: 2.827, rope_max_timescale: 50000, "
     "max_position_embeddings: 131072, rope_factor: 32, beta_fast: 1, beta_slow: 1"},
    {"gpt3-6b",                    kGpt3,    3072,  12, 12, 256, 12288,  48,  32768, kShortGpt3},
    {"gpt3-22b",                   kGpt3,    6144,  24, 24, 256, 24576,  48,  32768, kShortGpt3},
    {"gpt3-175b",                  kGpt3,   12288,  96, 96, 128, 49152,  96,  50304,
     "trainable_position_size: 16384, target_eval_loss: 2.69, eval_per_device_batch_size: 1"},
};
// clang-format on

constexpr std::string_view kSigLip =
    "vision_encoder_block: gemma3, hidden_size_for_vit: 1152, intermediate_size_for_vit: 4304, "
    "num_hidden_layers_for_vit: 27, image_placeholder: <start_of_image>";
constexpr std::string_view kGemma4Tower =
    "vision_encoder_block: gemma4, hidden_size_for_vit: 1152, intermediate_size_for_vit: 4304, "
    "num_hidden_layers_for_vit: 27, patch_size_for_vit: 16, conv_stride_for_vit: 16, image_size_for_vit: [672, 960], "
    "rope_theta_for_vit: 100, vision_output_length: 280, num_position_embeddings_for_vit: 10240";
constexpr std::string_view kQwenTower =
    "vision_encoder_block: qwen3_vl, hidden_size_for_vit: 1152, intermediate_size_for_vit: 4304, "
    "num_hidden_layers_for_vit: 27, patch_size_for_vit: 16, image_size_for_vit: 768, out_hidden_size_for_vit: 2048, "
    "num_position_embeddings_for_vit: 2304, use_mrope: true";

// Keys for the encoders of the models whose names start so. Of those that fit, the earlier win.
constexpr std::pair<std::string_view, std::string_view> kEncoders[] = {
    {"gemma3-", kSigLip},
    {"gemma4-e",
     "hidden_size_for_vit: 768, intermediate_size_for_vit: 3072, num_hidden_layers_for_vit: 16, "
     "num_attention_heads_for_vit: 12"},
    {"gemma4-", kGemma4Tower},
    {"llama4-", "vision_encoder_block: llama4, image_size_for_vit: 336"},
    {"qwen3-vl-4b|qwen3-vl-2b",
     "hidden_size_for_vit: 1024, intermediate_size_for_vit: 4096, num_hidden_layers_for_vit: 24, "
     "deepstack_visual_indexes_for_vit: [5, 11, 17]"},
    {"qwen3-vl-4b", "out_hidden_size_for_vit: 2560"},
    {"qwen3-omni-",
     "vision_encoder_block: qwen3_omni, position_id_per_seconds: 13, use_audio: true, d_model_for_audio: 1280, "
     "encoder_layers_for_audio: 32, encoder_attention_heads_for_audio: 20, encoder_ffn_dim_for_audio: 5120, "
     "downsample_hidden_size_for_audio: 480, output_dim_for_audio: 2048, n_window_infer_for_audio: 400"},
    {"qwen3-vl-30b|qwen3-omni-", "scan_layers: false"},
    {"qwen3-vl-|qwen3-omni-", "use_multimodal: true, deepstack_visual_indexes_for_vit: [8, 16, 24]"},
    {"qwen3.5-9b|qwen3.5-397b", "out_hidden_size_for_vit: 4096"},
    {"qwen3.5-", "vision_encoder_block: qwen3_5, mrope_section: [11, 11, 10]"},
    {"qwen3-vl-|qwen3-omni-|qwen3.5-", kQwenTower},
};

constexpr std::string_view kMissingModels =
    "deepseek3-671b-lineage|deepseek4-1600b|deepseek4.1-flash|deepseek4.1-flash-mini|glm5.1-744b|glm5.2-744b|"
    "glm5.3-flash|granite-3.0-1b-a400m|hy4-preview|kimi-k3|maxtext-omni-gemma3-qwen3|ming-3.0-audio-tiny|"
    "ming-3.0-audio-tiny-talker|qwen3.5-35b-a3b-fp8|qwen3.5-35b-fp8|qwen3.5-397b-a17b-fp8|qwen3.8-2.4t-a95b|"
    "qwen3.8-flash-next|qwen3.8-flash-next-mini|weaver-max|weaver-mini|weaver-mini-diffuser";

}  // namespace

std::vector<std::string> Preset::AllKeys() const {
  std::vector<std::string> parts{
      std::string(implied), std::string(own),
      fmt::format("base_emb_dim: {}, base_num_query_heads: {}, base_num_kv_heads: {}, head_dim: {}, "
                  "base_mlp_dim: {}, base_num_decoder_layers: {}, vocab_size: {}",
                  width, query_heads, kv_heads, head_dim, mlp_dim, layers, vocabulary),
      std::string(family)};
  for (const auto& [starts, keys] : kEncoders) {
    const auto fits = [&](std::string_view start) { return names.starts_with(start); };
    if (std::ranges::any_of(Words(starts), fits)) parts.emplace_back(keys);
  }
  return parts;
}

std::vector<std::string_view> PresetNames() {
  std::vector<std::string_view> names{"default"};
  for (const Preset& preset : kPresets) std::ranges::copy(Words(preset.names), std::back_inserter(names));
  return names;
}

const Preset* FindPreset(std::string_view name) {
  const auto* found =
      std::ranges::find_if(kPresets, [&](const Preset& preset) { return Contains(preset.names, name); });
  return found == std::end(kPresets) ? nullptr : found;
}

bool IsMissingModel(std::string_view name) { return Contains(kMissingModels, name); }

}  // namespace weft
