#pragma once

#include <span>

#include "weft/graph/ops/elementwise.h"
#include "weft/models/flops.h"
#include "weft/models/hub_format.h"
#include "weft/models/parts.h"

namespace weft {

// Where a layer's weights are.
struct LayerPlace {
  std::string path;   // As in "decoder/layers".
  int64_t index = 0;  // In their stacks, if they are stacked.
};

LayerPlace UsualPlace(const Config& config, int64_t layer);                    // In one stack, or the family's cycles.
LayerPlace PlaceInCycles(const Config& config, int64_t layer, int64_t cycle);  // After RepeatCycles.

// A value of decoder_block.
struct Family {
  std::string_view block;

  // Of the keys that only some families act on, its own, as "a|b".
  std::string keys;
  bool rotary = true;          // It also acts on the keys of the rotary embedding.
  bool caps_any_head = false;  // MaxText's families heed final_logits_soft_cap only with logits_via_embedding.
  bool needs_experts = false;  // It has no dense form.

  Parts (*parts)(const Config&) = UsualParts;

  // All that lies between the embedding and the last norm.
  Tensor (*layers)(const Scope& decoder, const Config&, const Parts&, const Pass&, const Tensor& x);

  // One more layer like its last, for multi-token prediction.
  Tensor (*further_layer)(const Scope& layer, const Config&, const Parts&, const Pass&, const Tensor& x) = nullptr;

  // Above 1, layers come in cycles of this many: sliding ones, and then a global one.
  int64_t cycle = 1;

  // If a cycle counts as one layer, the endings that tell its members' modules apart.
  std::vector<std::string_view> endings;

  Work (*work)(const Config&, int64_t layer) = UsualWork;
  LayerPlace (*place)(const Config&, int64_t layer) = UsualPlace;

  HubFormat hub;
  std::vector<HubFormat> other_hubs;  // If transformers has several models for the family. Each says what it `fits`.
};

// For Family::keys, with experts.
inline constexpr std::string_view kExpertsKeys =
    "num_experts|num_experts_per_tok|base_moe_mlp_dim|norm_topk_prob|float32_gate_logits|capacity_factor|"
    "load_balance_loss_weight";

// For a router with DeepSeek's choices.
inline constexpr std::string_view kRouterKeys =
    "routed_score_func|routed_scaling_factor|routed_bias|routed_bias_update_rate|n_routing_groups|topk_routing_group|"
    "moe_use_megatron_seq_aux_loss";

// For Family::keys, where every layer sees as attention_type says.
inline constexpr std::string_view kAttentionTypeKeys =
    "attention_type|sliding_window_size|chunk_attn_window_size|moba|moba_chunk_size|moba_topk";

Family DefaultFamily();
Family LlamaFamily();
Family MistralFamily();
Family Qwen2Family();
Family Qwen3Family();
Family Qwen3NextFamily();
Family Qwen35Family();
Family GemmaFamily();
Family Gemma2Family();
Family Gemma3Family();
Family Gemma4Family();
Family Gemma4SmallFamily();
Family GptOssFamily();
Family Llama4Family();
Family Olmo3Family();
Family DeepSeekFamily();
Family DeepSeek4Family();
Family Gpt2Family();
Family Gpt3Family();
Family SpeedrunFamily();
Family MixtralFamily();
Family Qwen3MoeFamily();
Family Qwen3CustomMoeFamily();
Family EnvyFamily();

// Makes it a value of decoder_block. Call it before any config is read; its views must last, as literals do.
void RegisterFamily(Family family);

std::span<const Family> Families();
const Family& FamilyOf(const Config& config);
const HubFormat& HubFormatOf(const Config& config);

// Of attention and an MLP each, however the family counts them.
int64_t CountLayers(const Config& config);

// Family::cycle, unless the family lets inhomogeneous_layer_cycle_interval say otherwise.
int64_t CycleOf(const Config& config);

bool Slides(const Config& config, int64_t layer);

}  // namespace weft
