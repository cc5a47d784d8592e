#include "weft/models/checks.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "weft/config/keys.h"
#include "weft/config/words.h"
#include "weft/models/deepseek.h"
#include "weft/models/encoders/encoder.h"
#include "weft/models/family.h"

namespace weft {
namespace {

constexpr std::string_view kRotaryKeys =
    "rope_min_timescale|rope_max_timescale|rope_linear_scaling_factor|partial_rotary_factor|rope_type|rope_truncate|"
    "rope_attention_scaling|rope_interleave";
constexpr std::string_view kLlama3Keys =
    "rope_use_scale|llama3_rope_factor|llama3_rope_low_freq_factor|llama3_rope_high_freq_factor|"
    "llama3_rope_original_length";
// Without YaRN's three switches, which MaxText's own files set for models that do not use it.
constexpr std::string_view kYarnKeys = "rope_factor|beta_slow|beta_fast";

class Faults {
 public:
  explicit Faults(const Config& config) : config_(config) {}

  void AddIf(bool wrong, std::string message) {
    if (wrong) faults_.push_back(std::move(message));
  }

  // Refuses those of `keys` that are away from their defaults.
  void IgnoredIf(bool ignored, std::string_view keys, std::string_view when) {
    if (!ignored) return;
    for (const std::string_view name : Words(keys)) {
      const std::string value = FindKey(name)->Get(config_);
      if (value == FindKey(name)->Default() || !ignored_.insert(name).second) continue;
      faults_.push_back(fmt::format("{}={} would have no effect {}", name, value, when));
    }
  }

  void Throw() const { Require<UsageError>(faults_.empty(), "{}", fmt::join(faults_, "; ")); }

 private:
  const Config& config_;
  std::set<std::string_view> ignored_;
  Strings faults_;
};

void CheckFamily(const Config& c, const Family& family, Faults& faults) {
  const std::string when = fmt::format("with decoder_block={}", family.block);
  for (const Family& other : Families()) {
    for (const std::string_view key : Words(other.keys)) faults.IgnoredIf(!Contains(family.keys, key), key, when);
  }
  faults.IgnoredIf(!family.rotary, kRotaryKeys, when);
  faults.IgnoredIf(!c.use_qk_norm, "qk_norm_across_heads", "without use_qk_norm");
  const SelfAttentionOptions attention = family.parts(c).attention;
  faults.IgnoredIf(attention.qk_norm == SelfAttentionOptions::Span::kNone || attention.norm.learned,
                   "qk_norm_with_scale", "in this model");
  faults.AddIf(c.use_untrainable_positional_embedding && (c.emb_dim % 2 != 0 || c.emb_dim == 2),
               "use_untrainable_positional_embedding needs an even base_emb_dim above 2");
  faults.IgnoredIf(attention.initial_query != 1, "query_pre_attn_scalar",
                   "where the scale is in the query's weights, as it is with weight_form=maxtext");
  faults.IgnoredIf(!c.logits_via_embedding && !InTransformersForm(c) && !family.caps_any_head, "final_logits_soft_cap",
                   "without logits_via_embedding");
}

void CheckSight(const Config& c, const Family& family, Faults& faults) {
  const bool slides = Slides(c, 0);
  const bool chunks = c.attention_type == "chunk" ||
                      (Contains(family.keys, "chunk_attn_window_size") && !Contains(family.keys, "attention_type"));
  faults.IgnoredIf(!slides, "sliding_window_size", "without attention_type=local_sliding");
  faults.IgnoredIf(!chunks, "chunk_attn_window_size", "without attention_type=chunk");
  faults.IgnoredIf(!c.moba, "moba_chunk_size|moba_topk", "without moba");
  faults.AddIf(c.moba && (c.attention_type != "global" || c.window_warmup_start > 0),
               "moba chooses among all earlier blocks, so it needs attention_type=global and no window_warmup_start");
  faults.AddIf(slides && c.sliding_window_size == 0,
               fmt::format("the sliding layers of {} need a sliding_window_size", family.block));
  faults.AddIf(chunks && c.chunk_attn_window_size == 0, "attention in chunks needs a chunk_attn_window_size");
  faults.IgnoredIf(c.nope_layer_interval < 0, "temperature_tuning", "without nope_layer_interval");
}

void CheckRotation(const Config& c, const Family& family, Faults& faults) {
  faults.IgnoredIf(c.rope_type != "llama3.1", kLlama3Keys, "without rope_type=llama3.1");
  faults.IgnoredIf(c.rope_type != "yarn", kYarnKeys, "without rope_type=yarn");
  // MaxText's file of DeepSeek V4 has it without YaRN, and the config's checks say so.
  faults.IgnoredIf(c.rope_type != "yarn" && family.block != "deepseek4", "original_max_position_embeddings",
                   "without rope_type=yarn");
  faults.IgnoredIf(c.rope_type != "default", "rope_linear_scaling_factor", "with rope_type=" + c.rope_type);
  faults.IgnoredIf(c.rope_type == "yarn", "rope_min_timescale", "with rope_type=yarn");
  const int64_t size = RotaryOf(c).size;
  faults.AddIf(family.rotary && (size == 0 || size % 2 != 0),
               fmt::format("head_dim times partial_rotary_factor is {}, and must be even and above 0", size));
  faults.AddIf(c.llama3_rope_low_freq_factor > c.llama3_rope_high_freq_factor,
               "llama3_rope_low_freq_factor must not be above llama3_rope_high_freq_factor");
  faults.AddIf(c.beta_slow > c.beta_fast, "beta_slow must not be above beta_fast");
}

void CheckExperts(const Config& c, const Family& family, Faults& faults) {
  faults.IgnoredIf(c.num_experts == 1, "prefuse_moe_weights|use_random_routing|dense_init_scale", "without experts");
  if (!Contains(family.keys, "num_experts")) return;
  if (c.num_experts == 1) {
    for (const std::string_view keys : {kExpertsKeys, kRouterKeys}) faults.IgnoredIf(true, keys, "with num_experts=1");
    faults.AddIf(family.needs_experts, fmt::format("decoder_block={} needs num_experts above 1", family.block));
    return;
  }
  const RouterOptions router = family.parts(c).experts.router;
  faults.AddIf(!c.quantization.empty(),
               "quantization does not reach experts. To serve them in fewer bits, set serve_weight_dtype");
  faults.AddIf(c.weight_sparsity_n > 0, "weight_sparsity_n does not reach experts, and must be 0");
  faults.AddIf(c.moe_mlp_dim < 0, "experts need a base_moe_mlp_dim");
  faults.AddIf(c.mlp_activations.size() != 2, "experts need two mlp_activations");
  faults.AddIf(c.num_experts_per_tok > c.num_experts, "num_experts_per_tok must not be above num_experts");
  faults.AddIf(c.first_num_dense_layers > c.num_decoder_layers, "first_num_dense_layers is above the number of layers");
  faults.IgnoredIf(router.bias != RouterOptions::Bias::kOfChoice, "routed_bias_update_rate", "without routed_bias");
  faults.IgnoredIf(c.lora_rank > 0, "routed_bias_update_rate", "under LoRA, which leaves the base as it is");
  faults.IgnoredIf(c.load_balance_loss_weight == 0 || router.score == RouterOptions::Score::kSoftmax,
                   "moe_use_megatron_seq_aux_loss", "without load_balance_loss_weight and a sigmoid router");
  faults.AddIf(c.capacity_factor > 0 && c.sparse_matmul && c.IsSet("sparse_matmul"),
               "with sparse_matmul=true, MaxText ignores capacity_factor. Unset one of them");
  faults.IgnoredIf(c.n_routing_groups < 0, "topk_routing_group", "without n_routing_groups");
  if (c.n_routing_groups <= 1) return;
  const int64_t size = c.num_experts / c.n_routing_groups;
  faults.AddIf(c.num_experts % c.n_routing_groups != 0 || size < router.group_best,
               fmt::format("n_routing_groups must divide num_experts into groups of {} or more", router.group_best));
  faults.AddIf(c.topk_routing_group > c.n_routing_groups || c.topk_routing_group * size < c.num_experts_per_tok,
               "topk_routing_group must be at most n_routing_groups, and leave num_experts_per_tok experts");
}

void CheckDeepSeek(const Config& c, const Family& family, Faults& faults) {
  for (const auto& [block, type] : {std::pair("deepseek", "mla"), {"deepseek4", "compressed"}}) {
    faults.AddIf((family.block == block) != (c.attention_type == type),
                 fmt::format("decoder_block={} and attention_type={} need each other", block, type));
  }
  if (!Contains(family.keys, "use_indexer")) return;
  faults.AddIf(c.qk_rope_head_dim % 2 != 0, "qk_rope_head_dim must be even");
  faults.IgnoredIf(true, "partial_rotary_factor", "where qk_rope_head_dim says how much rotates");
  const bool indexes = c.use_indexer || family.block == "deepseek4";
  faults.IgnoredIf(!indexes, kIndexerKeys, "without use_indexer");
  faults.IgnoredIf(!indexes, "indexer_rope_interleave", "without use_indexer");
  faults.AddIf(indexes && c.q_lora_rank == 0, "the indexer needs a q_lora_rank");
  faults.AddIf(indexes && c.indexer_head_dim < c.qk_rope_head_dim,
               "indexer_head_dim must be at least qk_rope_head_dim");
  faults.AddIf(c.indexer_loss_scaling_factor > 0 && !c.indexer_sparse_training && c.trainable_parameters_mask.empty(),
               "the indexer's warm-up trains it alone. Set trainable_parameters_mask=[indexer], or to train the whole "
               "model, indexer_sparse_training=true");
  faults.IgnoredIf(c.use_dpo || c.use_grpo || c.use_distillation,
                   "indexer_loss_scaling_factor|mtp_loss_scaling_factor|mtp_eval_target_module",
                   "outside pre-training and SFT");
  faults.AddIf(c.num_experts > 1 && c.routed_score_func.empty(), "DeepSeek's experts need a routed_score_func");
  if (family.block == "deepseek4") {
    faults.AddIf(c.num_kv_heads != 1, "deepseek4 needs base_num_kv_heads=1");
    faults.AddIf(c.head_dim < c.qk_rope_head_dim, "head_dim must be at least qk_rope_head_dim");
    faults.AddIf(c.o_lora_rank == 0 || c.o_groups == 0 || c.num_query_heads % c.o_groups != 0,
                 "deepseek4 needs an o_lora_rank, and an o_groups that divides the heads");
    faults.AddIf(c.rope_type == "llama3.1", "deepseek4 takes rope_type=default or yarn");
    faults.IgnoredIf(true, "rope_interleave|rope_linear_scaling_factor", "with decoder_block=deepseek4");
    return;
  }
  faults.IgnoredIf(true, "head_dim", "with latent attention: see qk_nope_head_dim and v_head_dim");
  faults.AddIf(c.num_kv_heads != c.num_query_heads, "latent attention needs base_num_kv_heads = base_num_query_heads");
  faults.IgnoredIf(!c.use_qk_clip, "qk_clip_threshold", "without use_qk_clip");
  faults.IgnoredIf(c.lora_rank > 0, "use_qk_clip", "under LoRA, which leaves the base as it is");
  faults.AddIf(c.mtp_eval_target_module > c.mtp_num_layers, "mtp_eval_target_module must not be above mtp_num_layers");
  faults.IgnoredIf(c.mtp_num_layers == 0, "mtp_loss_scaling_factor|mtp_norm_main_hidden_state",
                   "without mtp_num_layers");
}

void CheckEncoders(const Config& c, const Family& family, Faults& faults) {
  for (const Sense sense : SensesOf(c)) {
    const MediaEncoder& encoder = EncoderOf(c, sense);
    faults.AddIf(!Contains(encoder.decoders, family.block),
                 fmt::format("the {} of {} needs decoder_block={}", ScopeOf(sense), encoder.block,
                             fmt::join(Words(encoder.decoders), " or ")));
  }
  if (!c.use_multimodal) return;
  const MediaEncoder& tower = EncoderOf(c, Sense::kVision);
  const std::string when = fmt::format("with vision_encoder_block={}", tower.block);
  for (const MediaEncoder& other : Towers()) {
    for (const std::string_view key : Words(other.keys)) {
      const bool says_the_same = key == "conv_stride_for_vit" && c.conv_stride_for_vit == c.patch_size_for_vit;
      faults.IgnoredIf(!Contains(tower.keys, key) && !says_the_same, key, when);
    }
  }
  faults.IgnoredIf(tower.block == "llama4" && c.image_size_for_vit != Strings{std::to_string(c.tile_size_for_vit)},
                   "image_size_for_vit", "where tile_size_for_vit says the size");
  faults.IgnoredIf(tower.block != "qwen3_omni", "use_audio_in_video", when);
  faults.IgnoredIf(!tower.block.starts_with("qwen"),
                   "image_min_pixels|image_max_pixels|video_min_pixels|video_max_pixels", when);
  faults.IgnoredIf(tower.block == "gemma3" || tower.block == "llama4", "video_fps|video_max_frames", when);
  faults.IgnoredIf(tower.block != "gemma4", "video_frame_tokens", when);
  faults.IgnoredIf(!c.use_mrope, "mrope_section", "without use_mrope");
  faults.AddIf(c.num_channels_for_vit == 2, "num_channels_for_vit must be 1 or 3");
  faults.AddIf(c.hidden_size_for_vit % c.num_attention_heads_for_vit != 0,
               "num_attention_heads_for_vit must divide hidden_size_for_vit");
  faults.AddIf(SlotDepth(c) - 1 > c.num_decoder_layers,
               "deepstack_visual_indexes_for_vit lists more layers than the text model has");
}

}  // namespace

void CheckModel(const Config& config) {
  Faults faults(config);
  for (const auto check : {CheckFamily, CheckSight, CheckRotation, CheckExperts, CheckDeepSeek, CheckEncoders})
    check(config, FamilyOf(config), faults);
  faults.Throw();
}

int64_t LongestContext(const Config& c) {
  const int64_t rotary = InTransformersForm(c) || c.rope_type == "yarn" ? c.max_position_embeddings : INT32_MAX;
  return c.trainable_position_size > 0 ? std::min(c.trainable_position_size, rotary) : rotary;
}

void CheckContext(const Config& c, int64_t length) {
  const int64_t limit = LongestContext(c);
  Require<UsageError>(length <= limit,
                      "{} tokens do not fit in the model's context of {} ({}). Lower max_target_length or, in "
                      "decoding, max_new_tokens",
                      length, limit,
                      limit == c.trainable_position_size ? "trainable_position_size" : "max_position_embeddings");
}

}  // namespace weft
