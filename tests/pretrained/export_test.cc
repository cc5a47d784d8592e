#include "weft/pretrained/export.h"

#include <fmt/ranges.h>

#include "pretrained/models.h"
#include "support/deepseek.h"

namespace weft {
namespace {

using testing::HasSubstr;

struct Case {
  std::string name, changes;
};
void PrintTo(const Case& c, std::ostream* out) { *out << c.changes; }

class FromScratch : public testing::TestWithParam<Case> {
 protected:
  Trained model_{GetParam().changes};
  Array tokens_ = Ids({1, 21}, 3, 53);
};

TEST_P(FromScratch, TheExportGivesTheSameLogits) {
  const Path folder = model_.Exported();
  const Array logits = DocumentLogits(model_.config(), model_.weights(), tokens_);
  EXPECT_TRUE(Close(LogitsOf(folder, tokens_), logits, 1e-4));
  if (const char* kept = std::getenv("WEFT_KEEP_EXPORTS")) {  // For the oracle to load in transformers.
    WriteSafetensors(folder / "record.safetensors", {{"inputs", tokens_}, {"logits", logits}});
    MakeFolder(kept);
    copy(folder, Path(kept) / GetParam().name);
  }
}

TEST_P(FromScratch, TheCacheAgreesWithTheWholePass) { ExpectCacheAgrees(model_.config(), model_.weights(), tokens_); }

const std::string kOlmo =
    "decoder_block=olmo3|inhomogeneous_layer_cycle_interval=4|sliding_window_size=5|use_qk_norm=true|"
    "base_num_decoder_layers=5|";
const std::string kGemma4 = kGemma + kSliding +
                            "v_norm_with_scale=false|global_head_dim=8|global_num_kv_heads=1|"
                            "global_rope_max_timescale=50|inhomogeneous_layer_cycle_interval=2|";
const std::string kRouted = "num_experts=3|num_experts_per_tok=2|base_moe_mlp_dim=40|";
const std::string kLlama4 = kRouted +
                            "decoder_block=llama4|shared_experts=1|chunk_attn_window_size=5|nope_layer_interval=2|"
                            "inhomogeneous_layer_cycle_interval=2|";
const std::string kExperts = "num_experts=5|num_experts_per_tok=2|base_moe_mlp_dim=7|";
const std::string kDelta =
    "inhomogeneous_layer_cycle_interval=2|gdn_num_key_heads=2|gdn_num_value_heads=4|gdn_key_head_dim=5|"
    "gdn_value_head_dim=3|head_dim=8|partial_rotary_factor=0.5|";
const std::string kGpt3 = "decoder_block=gpt3|base_num_kv_heads=4|mlp_activations=[gelu]|";
std::string Joined(const Strings& keys) { return fmt::format("{}|", fmt::join(keys, "|")); }

INSTANTIATE_TEST_SUITE_P(
    Forms, FromScratch,
    testing::Values(
        Case{"llama", "global_parameter_scale=2"}, Case{"tied_bf16", "logits_via_embedding=true|weight_dtype=bfloat16"},
        Case{"llama31", "rope_type=llama3.1|llama3_rope_original_length=24|attention_bias=true|mlp_bias=true"},
        Case{"fused", "fused_qkv=true|fused_mlp=true|rope_type=llama3.1|attention_bias=true|mlp_bias=true"},
        Case{"mistral", "decoder_block=mistral|attention_type=local_sliding|sliding_window_size=5"},
        Case{"qwen2", "decoder_block=qwen2|attention_bias=true|logits_via_embedding=true"},
        Case{"qwen3", "decoder_block=qwen3|use_qk_norm=true|rope_type=yarn|rope_factor=4|rope_max_timescale=100"},
        Case{"mixtral", kExperts + "decoder_block=mixtral|rope_type=llama3.1"},
        Case{"qwen3_moe", kExperts + "decoder_block=qwen3_moe|use_qk_norm=true|global_parameter_scale=2"},
        Case{"qwen3_next", kExperts + kDelta + "decoder_block=qwen3_next|shared_experts=2"},
        Case{"qwen3_5", kDelta + "decoder_block=qwen3_5|rope_type=yarn|rope_interleave=false|rope_factor=4"},
        Case{"qwen3_5_moe", kExperts + kDelta + "decoder_block=qwen3_5|shared_experts=1|logits_via_embedding=true"},
        Case{"gemma", kGemma + "decoder_block=gemma"}, Case{"gemma_untied", "decoder_block=gemma"},
        Case{"gemma2", kGemma + kSliding + "decoder_block=gemma2|attn_logits_soft_cap=2|final_logits_soft_cap=3"},
        Case{"gemma3", kGemma + kSliding +
                           "decoder_block=gemma3|base_num_decoder_layers=7|query_pre_attn_scalar=11|"
                           "local_rope_max_timescale=50|rope_linear_scaling_factor=8"},
        Case{"olmo3", kOlmo + "qk_norm_across_heads=true|rope_type=yarn|rope_attention_scaling=true|rope_factor=8"},
        Case{"gemma4", kGemma4 + kRouted +
                           "decoder_block=gemma4|base_num_decoder_layers=2|shared_experts=1|"
                           "norm_topk_prob=true|share_kv_projections=true"},
        Case{"gemma4_small", kGemma4 + "decoder_block=gemma4_small|base_num_decoder_layers=4|num_kv_shared_layers=2|"
                                       "hidden_size_per_layer_input=5|vocab_size_per_layer_input=53|"
                                       "local_rope_proportion=0.7"},
        Case{"gpt_oss", kRouted + "decoder_block=gpt_oss|inhomogeneous_layer_cycle_interval=2|sliding_window_size=5|"
                                  "attention_sink=true|routed_bias=true|mlp_bias=true|mlp_activations_limit=7|"
                                  "mlp_activations=[sigmoid, linear]"},
        Case{"llama4", kLlama4 + "use_qk_norm=true"},
        Case{"llama4_scaled", kLlama4 +
                                  "rope_type=llama3.1|llama3_rope_original_length=24|llama3_rope_high_freq_factor=1|"
                                  "temperature_tuning=true|temperature_tuning_floor_scale=3"},
        Case{"deepseek2", Joined(kLatent) + "routed_score_func=softmax|routed_bias=false|rope_type=yarn|mscale=0.7"},
        Case{"deepseek3", Joined(kLatent) + "q_lora_rank=8|n_routing_groups=2|topk_routing_group=1"},
        Case{"deepseek32", Joined(kLatent + kIndexer) + "rope_type=yarn|indexer_n_heads=16"},
        Case{"deepseek4", Joined(kCompressed) + "rope_type=yarn|indexer_n_heads=16"},
        Case{"gpt3", kGpt3 + "trainable_position_size=32|fused_qkv=true|logits_via_embedding=true"}),
    [](const auto& info) { return info.param.name; });

TEST(Export, NamesWhatTransformersCannotExpress) {
  for (const auto& [changes, named] : std::vector<std::pair<std::string, std::string>>{
           {"decoder_block=default", "decoder_block=default"},
           {"partial_rotary_factor=0.7", "partial_rotary_factor=0.7"},
           {"attention_type=chunk|chunk_attn_window_size=4", "chunk_attn_window_size=4"},
           {"mlp_activations=[gelu]", "mlp_activations"},
           {"attn_logits_soft_cap=5", "attn_logits_soft_cap=5"},
           {"trainable_position_size=99", "trainable_position_size=99"},
           {"base_emb_dim=22", "a multiple of base_num_query_heads"},
           {"moba=true", "moba=true"},
           {kGemma4 + "decoder_block=gemma4", "not whole cycles"},
           {"decoder_block=qwen3", "use_qk_norm=false"},
           {kOlmo + "vocab_size=9", "qk_norm_across_heads=false"},
           {kGpt3 + "vocab_size=9", "n_positions"}}) {
    EXPECT_THAT(ErrorOf([&] { Trained(changes).Exported(); }), HasSubstr(named));
  }
}

TEST(Export, WritesTheTokenizerAndItsEos) {
  const Tokenizer tokenizer =
      Tokenizer::Parse(ReadFile(Fixture("tokenizer/tokenizer.json"), 1 << 24), R"({"chat_template": "{{ loom }}"})");
  const Trained model("eos_token_ids=[7]", tokenizer);
  const Path folder = model.Exported();
  const auto exported = Pretrained::Open(folder);
  EXPECT_EQ(exported->LoadTokenizer().value().Fingerprint(), tokenizer.Fingerprint());
  EXPECT_EQ(exported->config().eos_token_ids, (Strings{"7", std::to_string(tokenizer.eos().value())}));
  EXPECT_THAT(ReadFile(folder / "tokenizer_config.json", 1 << 20), HasSubstr("{{ loom }}"));
}

TEST(Export, LeavesAFolderWithFilesAlone) {
  const Trained model("vocab_size=9");
  model.Exported();
  EXPECT_THAT(ErrorOf([&] { model.Exported(); }), HasSubstr("is not an empty folder"));
}

}  // namespace
}  // namespace weft
