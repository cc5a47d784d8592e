#include <nlohmann/json.hpp>

#include "pretrained/models.h"
#include "weft/hub/digest.h"
#include "weft/pretrained/gguf/export.h"

namespace weft {
namespace {

using testing::HasSubstr;
using Json = nlohmann::json;

const std::string kSizes = "base_emb_dim=32|head_dim=8|base_mlp_dim=64|vocab_size=800|";
const std::string kYarn = "rope_type=yarn|rope_factor=4|rope_max_timescale=100|original_max_position_embeddings=256|";

// The fixture's byte-level tokenizer after a JSON merge patch.
Tokenizer Patched(const Json& patch = Json::object(), const char* file = "tokenizer/tokenizer.json") {
  Json json = Json::parse(ReadFile(Fixture(file), 1 << 24));
  json.merge_patch(patch);
  return Tokenizer::Parse(json.dump());
}

Json Before(const Json& step, bool use_regex) {
  const Json bytes{
      {"type", "ByteLevel"}, {"add_prefix_space", false}, {"trim_offsets", true}, {"use_regex", use_regex}};
  return {{"pre_tokenizer", {{"type", "Sequence"}, {"pretokenizers", {step, bytes}}}}};
}

Json SplitWords(std::string_view numbers) {
  const std::string pattern = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|)" + std::string(numbers) +
                              R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  return Before({{"type", "Split"}, {"pattern", {{"Regex", pattern}}}, {"behavior", "Isolated"}, {"invert", false}},
                false);
}

Path ExportInto(const TempFolder& folder, const Trained& model) {
  ExportGguf(model.config(), *Pretrained::Open(model.folder()), folder / "model.gguf");
  return folder / "model.gguf";
}

// The record has the digest of each file that llama.cpp ran to transformers' ids and logits. After a change to what is
// written, tests/oracles/gguf_oracle.py checks the new files and records them.
void ExpectVerified(const std::string& name, const std::string& changes, const std::optional<Tokenizer>& tokenizer) {
  const Trained model(kSizes + changes, tokenizer);
  const TempFolder folder;
  const Path file = ExportInto(folder, model);
  if (const char* kept = std::getenv("WEFT_KEEP_EXPORTS")) {
    copy(model.Exported(), Path(kept) / name);
    CopyFile(file, Path(kept) / name / "model.gguf");
    return;
  }
  EXPECT_EQ(Sha256(file), Json::parse(ReadFile(Fixture("gguf.json"), 1 << 20)).value(name, "")) << name;
}

TEST(Gguf, WritesEachFamilyAsLlamaCppRanIt) {
  for (const auto& [name, changes] : std::vector<std::pair<std::string, std::string>>{
           {"llama", "head_dim=16|rope_linear_scaling_factor=2"},
           {"llama31",
            "rope_type=llama3.1|llama3_rope_original_length=24|attention_bias=true|mlp_bias=true|fused_qkv=true"},
           {"llama_bfloat16", "logits_via_embedding=true|weight_dtype=bfloat16|serve_weight_dtype=bfloat16"},
           {"llama_float16", "weight_dtype=float16"},
           {"llama_int8", "serve_weight_dtype=int8"},
           {"llama_int4", "serve_weight_dtype=int4"},
           {"mistral", "decoder_block=mistral|attention_type=local_sliding|sliding_window_size=64"},
           {"qwen2", "decoder_block=qwen2|attention_bias=true|logits_via_embedding=true"},
           {"qwen3", kYarn + "decoder_block=qwen3|use_qk_norm=true|head_dim=16"},
           {"gemma", kGemma + "decoder_block=gemma"},
           {"gemma2", kGemma + kSliding +
                          "decoder_block=gemma2|weight_form=transformers|attn_logits_soft_cap=2|final_logits_soft_cap="
                          "3|query_pre_attn_scalar=11"},
           {"gemma3", kGemma + kSliding +
                          "decoder_block=gemma3|base_num_decoder_layers=7|query_pre_attn_scalar=11|"
                          "local_rope_max_timescale=50|rope_linear_scaling_factor=8"},
           {"gemma3_27b", kGemma + kSliding + "decoder_block=gemma3|base_num_decoder_layers=62|head_dim=4"},
           {"olmo3",
            kYarn + "decoder_block=olmo3|inhomogeneous_layer_cycle_interval=4|sliding_window_size=5|use_qk_norm=true|"
                    "base_num_decoder_layers=5|qk_norm_across_heads=true|rope_attention_scaling=true|"
                    "local_rope_use_scale=false|logits_via_embedding=true"},
           {"gpt3",
            "decoder_block=gpt3|base_num_kv_heads=4|mlp_activations=[gelu]|trainable_position_size=256|fused_qkv="
            "true"}}) {
    ExpectVerified(name, changes, Patched());
  }
}

TEST(Gguf, WritesEachTokenizerAsLlamaCppRanIt) {
  const std::string small = "base_num_decoder_layers=1";
  ExpectVerified("digits", small, Patched(Before({{"type", "Digits"}, {"individual_digits", true}}, true)));
  ExpectVerified("qwen_words", small, Patched(SplitWords(R"(\p{N})")));
  ExpectVerified("olmo_words", small + "|chat_template='{{ messages[0].content }}'",
                 Patched(SplitWords(R"(\p{N}{1,3})")));
  ExpectVerified("tiktoken", small, Tokenizer::Load(Fixture("tokenizer/ranks.tiktoken")));
  ExpectVerified("sentencepiece", small, Tokenizer::Load(Fixture("tokenizer/prefix.model")));
  Json gemma = Json::parse(Tokenizer::Load(Fixture("tokenizer/prefix.model")).json());
  gemma["normalizer"]["normalizers"].erase(0);
  gemma["pre_tokenizer"] = {
      {"type", "Split"}, {"pattern", {{"String", " "}}}, {"behavior", "MergedWithPrevious"}, {"invert", false}};
  for (const auto& [content, id] :
       {std::pair{"▁the", gemma["model"]["vocab"]["▁the"]}, {"<label>", gemma["model"]["vocab"].size()}}) {
    Json token = gemma["added_tokens"][0];
    token.update({{"content", content}, {"id", id}, {"special", false}});
    gemma["added_tokens"].push_back(token);
  }
  ExpectVerified("gemma_steps", small, Tokenizer::Parse(gemma.dump()));
}

TEST(Gguf, WritesLlamasTokenizersAsLlamaCppRanThem) {
  SKIP_WITHOUT(Shared("data/tokenizers"));
  const std::string small = "base_num_decoder_layers=1|base_emb_dim=8|logits_via_embedding=true|vocab_size=";
  ExpectVerified("llama2_tokens", small + "32000", Tokenizer::Load(Shared("data/tokenizers/tokenizer.llama2")));
  ExpectVerified("llama3_tokens", small + "128256",
                 Tokenizer::Load(Shared("data/tokenizers/tokenizer_llama3.tiktoken")));
}

TEST(Gguf, NamesWhatLlamaCppWouldDoDifferently) {
  const TempFolder folder;
  const auto fault = [&](const std::string& changes, const std::optional<Tokenizer>& tokenizer = {}) {
    return ErrorOf([&] { ExportInto(folder, Trained(kSizes + changes, tokenizer)); });
  };
  EXPECT_THAT(fault("mlp_activations=[relu, linear]"), HasSubstr("cannot express mlp_activations"));
  EXPECT_THAT(fault("decoder_block=qwen2|attention_bias=true|head_dim=16"), HasSubstr("head_dim=16"));
  EXPECT_THAT(fault("decoder_block=qwen2|attention_bias=true|rope_type=llama3.1"),
              HasSubstr("qwen2 cannot express rope_type"));
  EXPECT_THAT(fault("decoder_block=gemma|mlp_activations=[gelu, linear]"), HasSubstr("logits_via_embedding=false"));
  EXPECT_THAT(fault(kYarn + "beta_fast=8"), HasSubstr("beta_fast=8"));
  EXPECT_THAT(fault("base_mlp_dim=40|serve_weight_dtype=int8"), HasSubstr("ffn_down.weight are 40"));
  EXPECT_THAT(fault("vocab_size=99", Patched()), HasSubstr("vocab_size=99"));
  EXPECT_THAT(fault("steps=1", Patched(SplitWords(R"(\p{N}+)"))), HasSubstr("would split text differently"));
  EXPECT_THAT(fault("steps=1", Patched({{"model", {{"ignore_merges", true}}}})), HasSubstr("ignore_merges"));
  EXPECT_THAT(fault("steps=1", Patched({{"model", {{"byte_fallback", false}}}}, "tokenizer/characters.json")),
              HasSubstr("some bytes"));
  EXPECT_TRUE(ListFolder(folder.path()).empty());
  folder.Write("model.gguf", "mine");
  EXPECT_THAT(fault("steps=1"), HasSubstr("already exists"));
}

}  // namespace
}  // namespace weft
