#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

// What a combination is drawn from. Keys are written as on the command line, and a choice that comes twice is drawn
// twice as often.
namespace weft {

using Choices = std::vector<std::string>;

inline const std::string kSizes =
    "base_emb_dim=32 base_num_query_heads=4 base_num_kv_heads=2 head_dim=8 base_mlp_dim=32 base_num_decoder_layers=2 "
    "vocab_size=320 max_target_length=32 normalization_layer_epsilon=0.01 ";

inline Choices Models() {
  const std::string experts = " num_experts=4 num_experts_per_tok=2 base_moe_mlp_dim=16 load_balance_loss_weight=0.1";
  const std::string cycles = " inhomogeneous_layer_cycle_interval=2 base_num_decoder_layers=4";
  const std::string gemma = " mlp_activations=[gelu,linear] logits_via_embedding=true";
  const std::string sliding = " sliding_window_size=5 use_post_attn_norm=true use_post_ffw_norm=true";
  const std::string gpt = " base_num_kv_heads=4 trainable_position_size=32 mlp_activations=[gelu]";
  const std::string recurrent =
      " gdn_num_key_heads=2 gdn_num_value_heads=4 gdn_key_head_dim=8 gdn_value_head_dim=8 use_qk_norm=true";
  const std::string deepseek =
      experts + " shared_experts=1 routed_bias=true routed_score_func=sigmoid qk_rope_head_dim=4";
  const std::string latent =
      "decoder_block=deepseek attention_type=mla head_dim=128 base_num_kv_heads=4 q_lora_rank=16 kv_lora_rank=16 "
      "v_head_dim=8 qk_nope_head_dim=4 first_num_dense_layers=2 base_num_decoder_layers=4" +
      deepseek;
  return {
      "decoder_block=default",
      "decoder_block=llama2",
      "decoder_block=mistral attention_type=local_sliding sliding_window_size=5",
      "decoder_block=qwen2 attention_bias=true",
      "decoder_block=qwen3 use_qk_norm=true",
      "decoder_block=gemma" + gemma,
      "decoder_block=gemma2 base_num_decoder_layers=4 attn_logits_soft_cap=5 final_logits_soft_cap=5" + gemma + sliding,
      "decoder_block=gemma3 base_num_decoder_layers=12 use_qk_norm=true" + gemma + sliding,
      "decoder_block=gemma4 use_qk_norm=true shared_experts=1" + gemma + sliding + cycles + experts,
      "decoder_block=gemma4_small num_kv_shared_layers=2 hidden_size_per_layer_input=8 vocab_size_per_layer_input=320" +
          gemma + sliding + cycles,
      "decoder_block=gpt_oss sliding_window_size=5 attention_sink=true attention_bias=true mlp_bias=true "
      "routed_bias=true mlp_activations=[sigmoid,linear] mlp_activations_limit=7" +
          cycles + experts,
      "decoder_block=llama4 chunk_attn_window_size=8 nope_layer_interval=2 interleave_moe_layer_step=2 "
      "shared_experts=1 use_qk_norm=true" +
          cycles + experts,
      ("decoder_block=olmo3 inhomogeneous_layer_cycle_interval=4 base_num_decoder_layers=8 sliding_window_size=5 "
       "use_qk_norm=true"),
      latent,
      "decoder_block=deepseek4 attention_type=compressed base_num_kv_heads=1 sliding_window_size=5 o_groups=2 "
      "o_lora_rank=8 q_lora_rank=16 indexer_n_heads=4 indexer_head_dim=8 indexer_topk=3 mhc_expansion_rate=2 "
      "sinkhorn_iterations=2 first_num_hash_layers=1 base_num_decoder_layers=5 compress_ratios=[0,8,4,8,4]" +
          deepseek,
      "decoder_block=gpt2 attention_bias=true mlp_bias=true" + gpt,
      "decoder_block=gpt3" + gpt,
      "decoder_block=speedrun bigram_embeddings=32",
      "decoder_block=mixtral" + experts,
      "decoder_block=qwen3_moe use_qk_norm=true" + experts,
      "decoder_block=qwen3_custom_moe attention_output_dim=16 moe_expert_input_dim=16" + experts,
      "decoder_block=qwen3_next shared_experts=1" + recurrent + cycles + experts,
      "decoder_block=qwen3_5" + recurrent + cycles,
      "decoder_block=llama2 moba=true moba_chunk_size=4 moba_topk=2",
      latent + " mtp_num_layers=1",
      latent + " use_indexer=true indexer_n_heads=4 indexer_head_dim=8 indexer_topk=3",
      latent +
          " mhc_expansion_rate=2 sinkhorn_iterations=2 engram_layers=[1] engram_num_heads=2 engram_head_dim=4 "
          "engram_vocab_bases=[11,17]",
      "decoder_block=envy interleave_moe_layer_step=2" + cycles + experts,
  };
}

// One of tests/fixtures/multimodal, with sizes that a mesh divides. It is fine-tuned on pictures.
struct SeeingModel {
  std::string fixture, sizes, keys;
};

inline std::vector<SeeingModel> SeeingModels() {
  const std::string sizes = "use_multimodal=true base_mlp_dim=16 base_num_kv_heads=2 num_attention_heads_for_vit=2 ";
  const std::string narrow = sizes + "intermediate_size_for_vit=8 ";
  const std::string experts = "num_experts=4 num_experts_per_tok=2 base_moe_mlp_dim=8 base_num_decoder_layers=4";
  const std::string sft =
      "use_sft=true use_multimodal=true train_files=vision_sft/chats.jsonl max_target_length=128 "
      "freeze_vision_encoder_params=false chat_template_path=media/templates/";
  const std::string qwen = sft + "qwen.jinja image_min_pixels=64 image_max_pixels=256";
  return {{"gemma3", narrow + "base_num_decoder_layers=12", sft + "gemma3.jinja vision_output_length=9"},
          {"gemma4", narrow + "base_num_decoder_layers=4 inhomogeneous_layer_cycle_interval=2 global_num_kv_heads=2",
           sft + "gemma4.jinja vision_output_length=9"},
          {"llama4", sizes + experts, sft + "llama4.jinja image_max_tiles=2"},
          {"qwen3_vl", narrow + "base_num_decoder_layers=4", qwen},
          {"qwen3_omni_moe", narrow + experts + " use_audio=true",
           qwen + " 'train_files=vision_sft/*.jsonl' freeze_audio_encoder_params=false"}};
}

// Rounding would tip a choice of experts or keys, and a tiny model's gradient with it. Below float32, all are chosen.
inline std::string ChoosingAll(std::string model) {
  for (const auto& [key, all] : {std::pair("num_experts_per_tok", 4), {"indexer_topk", 32}, {"moba_topk", 8}}) {
    if (model.find(key) != model.npos) model += fmt::format(" {}={}", key, all);
  }
  return model;
}

inline Choices Objectives() {
  const std::string grpo =
      "use_grpo=true train_files=problems.jsonl batch_size=2 num_generations=4 num_test_batches=0 "
      "'reward_program=sh reward.sh' ";
  return {"train_files=story.txt",
          "train_files=story.txt z_loss_multiplier=0.01 dropout_rate=0.1",
          "use_sft=true train_files=chats.jsonl sft_train_on_completion_only=true",
          "use_dpo=true train_files=pairs.jsonl",
          "use_dpo=true train_files=pairs.jsonl algo=orpo",
          "teacher=teacher train_files=story.txt distill_temperature=2",
          grpo + "max_new_tokens=5",
          grpo + "max_new_tokens=14 use_agentic_rollout=true num_iterations=2 loss_algo=gspo-token"};
}

inline Choices Adapters() { return {"", "", "", "lora_rank=4", "lora_rank=4 lora_weight_qtype=nf4"}; }

// A run's gradients and losses may differ by this share from those of the plain one, which is in float32.
struct Precision {
  std::string keys;
  double tolerance;
};

// A kind is drawn first: six in ten draws are in float32, where a fault shows best, and one is quantized.
inline std::vector<std::vector<Precision>> KindsOfPrecision() {
  std::vector<std::vector<Precision>> kinds(6, {{"", 1e-4}});
  kinds.resize(9, {{"dtype=bfloat16", 0.2},
                   {"dtype=bfloat16 grad_dtype=bfloat16 logits_dot_in_fp32=true", 0.2},
                   {"dtype=bfloat16 weight_dtype=bfloat16", 0.2}});
  kinds.push_back({{"quantization=int8", 0.2},
                   {"dtype=bfloat16 quantization=int8 use_qwix_quantization=true", 0.2},
                   {"dtype=bfloat16 quantization=fp8_full", 0.6},
                   {"quantization=fp8_e4m3", 0.6},
                   {"quantization=fp8", 0.6}});
  return kinds;
}

struct MeshChoice {
  int devices;
  std::string keys;
};

inline std::vector<MeshChoice> Meshes() {
  return {{1, ""},
          {2, "ici_data_parallelism=2"},
          {4, "ici_data_parallelism=2 ici_fsdp_parallelism=2 shard_optimizer_over_data=true"},
          {4, "ici_fsdp_parallelism=4"},
          {2, "ici_tensor_parallelism=2"},
          {4, "ici_fsdp_parallelism=2 ici_tensor_sequence_parallelism=2"},
          {2, "ici_context_parallelism=2"},
          {4, "ici_context_parallelism=2 ici_fsdp_transpose_parallelism=2 context_parallel_strategy=ring"},
          {2, "ici_expert_parallelism=2"},
          {4, "ici_expert_parallelism=2 ici_tensor_parallelism=2"},
          {2, "ici_pipeline_parallelism=2"},
          {4, "ici_pipeline_parallelism=2 ici_data_parallelism=2"},
          {4, "num_slices=2 dcn_data_parallelism=2 ici_context_parallelism=2"}};
}

inline Choices Remats() {
  return {"remat_policy=none",
          "remat_policy=full",
          "remat_policy=minimal",
          "remat_policy=minimal_with_context",
          "remat_policy=save_dot_except_mlp",
          "remat_policy=qkv_proj_offloaded",
          "remat_policy=custom decoder_layer_input=offload context=device mlpwo=device"};
}

}  // namespace weft
