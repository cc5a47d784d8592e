#include <nlohmann/json.hpp>

#include "pretrained/models.h"
#include "support/pieces.h"
#include "weft/config/media_shapes.h"
#include "weft/graph/ops/layout.h"
#include "weft/pretrained/hub_config.h"

namespace weft {
namespace {

using Json = nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;

// A recorded model, to change and then open.
struct Changed {
  explicit Changed(const std::string& family) : original(Fixture("transformers") / family) {}

  const Path& Save() const {
    folder.Write("config.json", config.dump());
    std::filesystem::remove(folder / "model.safetensors");
    WriteSafetensors(folder / "model.safetensors", weights);
    return folder.path();
  }

  void Rename(const std::function<std::string(const std::string&)>& rename) {
    NamedArrays renamed;
    for (const auto& [name, weight] : weights) renamed[rename(name)] = weight;
    weights = renamed;
  }

  std::string Error() const {
    return ErrorOf([&] { Pretrained::Open(Save()); });
  }

  testing::AssertionResult KeepsItsLogits() const {
    const NamedArrays record = ReadSafetensors(original / "record.safetensors");
    return Close(LogitsOf(Save(), record.at("inputs")), record.at("logits"), 1e-4);
  }

  Path original;
  Json config = Json::parse(ReadFile(original / "config.json", 1 << 20));
  NamedArrays weights = ReadSafetensors(original / "model.safetensors");
  TempFolder folder;
};

TEST(Import, FillsAnyPiecesOfTheWeights) {
  for (const char* family : {"llama", "gpt2", "gemma2", "gemma3_text", "gemma4_text_small", "gpt_oss_mxfp4", "olmo3",
                             "qwen2", "qwen3", "qwen3_next", "mixtral", "../stored_forms/qwen3_vl_moe",
                             "../stored_forms/mixtral_fused", "../stored_forms/fp8_ragged"}) {
    const auto model = Pretrained::Open(Fixture("transformers") / family);
    const NamedArrays whole = WeightsOf(*model, model->config());
    NamedPieces pieces;
    for (const auto& [name, array] : whole)
      pieces[name] = CutAtRandom(array.dtype(), array.shape(), Random(1).Fork(name));
    model->LoadPieces(model->config(), pieces);
    for (const auto& [name, array] : Assemble(pieces)) EXPECT_TRUE(Close(array, whole.at(name), 0)) << family << name;
  }
}

TEST(Import, NamesMissingExtraAndMisshapenTensors) {
  Changed model("llama");
  model.weights.erase("model.layers.1.mlp.up_proj.bias");
  model.weights["model.layers.2.input_layernorm.weight"] = Array(kF32, {20});
  model.weights["lm_head.weight"] = Array(kF32, {20, 37});
  EXPECT_THAT(model.Error(), AllOf(HasSubstr("'model.layers.1.mlp.up_proj.bias' of shape [14] is missing"),
                                   HasSubstr("'model.layers.2.input_layernorm.weight' is extra"),
                                   HasSubstr("'lm_head.weight' is float32[20, 37], and should be [37, 20]")));
}

TEST(Import, TakesAStoredHeadOfATiedModelOnlyIfItIsTheTable) {
  Changed model("qwen2");
  model.weights["lm_head.weight"] = model.weights["model.embed_tokens.weight"].As(kF32);
  EXPECT_TRUE(model.KeepsItsLogits());
  model.weights["lm_head.weight"].Set(700, 9);
  EXPECT_THAT(model.Error(), HasSubstr("differs from the embedding"));
}

TEST(Import, TakesGpt2WithoutItsPrefixAndWithItsMasks) {
  Changed model("gpt2");
  model.Rename([](const std::string& name) { return name.substr(name.find('.') + 1); });
  model.weights["h.0.attn.bias"] = Array(kF32, {1, 1, 30, 30});
  EXPECT_TRUE(model.KeepsItsLogits());
}

TEST(Import, TakesTheTextPartOfGemma3WithImages) {
  Changed model("gemma3_text");
  model.config = {{"model_type", "gemma3"}, {"text_config", model.config}};
  model.Rename([](const std::string& name) { return "language_model." + name; });
  model.weights["vision_tower.vision_model.post_layernorm.bias"] = Array(kF32, {3});
  EXPECT_TRUE(model.KeepsItsLogits());
}

TEST(Import, TakesTheTextPartsOfLlama4AndGemma4) {
  Changed llama("llama4_text");
  llama.config.merge_patch({{"attn_temperature_tuning", 4}, {"no_rope_layers", Json::array()}});
  llama.config = {{"model_type", "llama4"}, {"text_config", llama.config}};
  llama.Rename([](const std::string& name) { return "language_model." + name; });
  llama.weights["vision_model.class_embedding"] = Array(kF32, {3});
  EXPECT_TRUE(llama.KeepsItsLogits());

  Changed gemma("gemma4_text_small");
  gemma.config.merge_patch(
      {{"per_layer_config", nullptr}, {"global_head_dim", 10}, {"use_bidirectional_attention", "vision"}});
  gemma.config = {{"model_type", "gemma4"}, {"text_config", gemma.config}};
  gemma.weights["model.layers.6.self_attn.k_proj.weight"] = Array(kF32, {6, 10});
  gemma.Rename([](const std::string& name) { return "model.language_" + name; });
  gemma.weights["model.embed_audio.embedding_projection.weight"] = Array(kF32, {3});
  EXPECT_TRUE(gemma.KeepsItsLogits());
}

// Recorded by tests/oracles/stored_forms_oracle.py.
TEST(Import, TakesFusedExpertsFp8AndTheTextPartsOfQwen) {
  for (const char* name :
       {"mixtral_fused", "fp8", "fp8_ragged", "qwen3_vl", "qwen3_vl_moe", "qwen3_omni_moe", "qwen3_5", "qwen3_5_moe"}) {
    const Path folder = Fixture("stored_forms") / name;
    const NamedArrays record = ReadSafetensors(folder / "record.safetensors");
    EXPECT_TRUE(Close(LogitsOf(folder, record.at("inputs")), record.at("logits"), 1e-4)) << name;
  }
}

TEST(Import, TakesExpertsWithTheirInputsFirstAndPassesOverTheTalker) {
  Changed published("../stored_forms/qwen3_vl_moe");
  for (auto& [name, weight] : published.weights) {
    if (name.find(".experts.") == name.npos) continue;
    weight = Compute({weight}, [](const Tensors& t) { return Tensors{Transpose(t[0], {0, 2, 1})}; })[0];
  }
  EXPECT_TRUE(published.KeepsItsLogits());

  Changed omni("../stored_forms/qwen3_omni_moe");
  omni.weights["talker.model.norm.weight"] = omni.weights["code2wav.code_embedding.weight"] = Array(kF32, {3});
  EXPECT_TRUE(omni.KeepsItsLogits());

  Changed predicting("../stored_forms/qwen3_5");
  predicting.weights["mtp.fc.weight"] = Array(kF32, {3});
  EXPECT_TRUE(predicting.KeepsItsLogits());
}

// The error in opening a recorded model whose config.json is patched.
std::string ErrorWith(const Path& original, const Json& patch) {
  const TempFolder folder;
  Json config = Json::parse(ReadFile(original / "config.json", 1 << 20));
  config.merge_patch(patch);
  folder.Write("config.json", config.dump());
  copy(original / "model.safetensors", folder.path());
  return ErrorOf([&] { Pretrained::Open(folder.path()); });
}

TEST(Import, NamesTheFaultsOfFp8AndOfExperts) {
  for (const auto& [patch, named] : std::vector<std::pair<std::string, std::string>>{
           {R"({"quantization_config": null})", "down_proj.weight' is F8_E4M3"},
           {R"({"quantization_config": {"weight_block_size": [4, 2]}})", "with weight_block_size [4, 2] should be"},
           {R"({"quantization_config": {"weight_block_size": [0, 2]}})", "quantization_config is"},
           {R"({"quantization_config": {"activation_scheme": "static"}})", "quantization_config is"},
           {R"({"num_local_experts": 4})", "experts.4.up_proj.weight' is extra"},
           {R"({"num_local_experts": 60000})", "too few for its config.json's 1 layers and their experts"},
           {R"({"num_experts": 4})", "num_experts and num_local_experts differ"},
           {R"({"num_experts_per_tok": 6})", "num_experts_per_tok must not be above"},
           {R"({"mlp_only_layers": [0]})", "mlp_only_layers is [0]"}}) {
    EXPECT_THAT(ErrorWith(Fixture("stored_forms/fp8"), Json::parse(patch)), HasSubstr(named));
  }
}

TEST(Import, DecodesMxfp4AndNamesItsFaults) {
  const Path original = Fixture("transformers/gpt_oss_mxfp4");
  const NamedArrays record = ReadSafetensors(original / "record.safetensors");
  EXPECT_TRUE(Close(LogitsOf(original, record.at("inputs")), record.at("logits"), 1e-4));

  EXPECT_THAT(ErrorWith(original, {{"quantization_config", nullptr}}), HasSubstr("down_proj_blocks' is U8"));
  EXPECT_THAT(ErrorWith(original, {{"intermediate_size", 64}}),
              HasSubstr("is MXFP4[3, 32, 64], and should be [3, 64, 64]"));
}

TEST(Import, ReadsTheOlderSpellingOfRotations) {
  for (const std::string family : {"llama", "mistral", "qwen2", "gemma3_text"}) {
    Changed model(family);
    Json rope = model.config["rope_parameters"];
    model.config.erase("rope_parameters");
    if (rope.contains("full_attention")) {
      model.config["rope_local_base_freq"] = rope["sliding_attention"]["rope_theta"];
      rope = Json(rope["full_attention"]);
    }
    model.config["rope_theta"] = rope["rope_theta"];
    rope["type"] = rope["rope_type"];
    for (const char* field : {"rope_theta", "rope_type"}) rope.erase(field);
    model.config["rope_scaling"] = rope;
    EXPECT_TRUE(model.KeepsItsLogits()) << family;
  }
}

TEST(Import, RefusesByNameWhatWouldChangeTheResult) {
  for (const auto& [family, patch, named] : std::vector<std::array<std::string, 3>>{
           {"llama", R"({"model_type": "mamba"})", "mamba"},
           {"llama", R"({"quantization_config": {"bits": 4}})", "quantization_config"},
           {"llama", R"({"hidden_act": "mish"})", "hidden_act"},
           {"llama", R"({"hidden_size": null})", "lacks hidden_size"},
           {"llama", R"({"hidden_size": "wide"})", "hidden_size"},
           {"llama", R"({"num_hidden_layers": 2000000000})", "too few"},
           {"llama", R"({"num_key_value_heads": 3})", "a multiple"},
           {"llama", R"({"partial_rotary_factor": 0.5})", "partial_rotary_factor"},
           {"llama", R"({"rope_parameters": {"rope_type": "dynamic"}})", "dynamic"},
           {"llama", R"({"eos_token_id": "end"})", "eos_token_id"},
           {"qwen2", R"({"use_sliding_window": true})", "use_sliding_window"},
           {"qwen3", R"({"rope_parameters": {"mscale": 2}})", "mscale"},
           {"qwen3", R"({"rope_parameters": {"attention_factor": 1.5}})", "attention_factor"},
           {"qwen3", R"({"layer_types": ["full_attention", "sliding_attention"]})", "layer_types[1]"},
           {"qwen3_next", R"({"mlp_only_layers": [0]})", "mlp_only_layers"},
           {"qwen3_next", R"({"shared_expert_intermediate_size": 4})", "shared_expert_intermediate_size"},
           {"qwen3_5_text", R"({"hidden_act": "relu"})", "hidden_act"},
           {"qwen3_5_text", R"({"layer_types": ["linear_attention", "full_attention", "full_attention"]})",
            "layer_types"},
           {"gemma2", R"({"num_hidden_layers": 3})", "num_hidden_layers"},
           {"gemma3_text", R"({"use_bidirectional_attention": true})", "use_bidirectional_attention"},
           {"gemma3_text", R"({"rope_parameters": {"sliding_attention": {"rope_type": "linear"}}})", "sliding_att"},
           {"gemma4_text", R"({"use_bidirectional_attention": "all"})", "use_bidirectional_attention"},
           {"gemma4_text", R"({"per_layer_config": {"2": {"head_dim": 4}}})", "per_layer_config"},
           {"gemma4_text", R"({"rope_parameters": {"full_attention": {"factor": 2}}})", "factor"},
           {"gemma4_text_small", R"({"per_layer_config": {"05": {"head_dim": 4}}})", "layer 5"},
           {"gemma4_text_small", R"({"num_kv_shared_layers": 5})", "num_kv_shared_layers"},
           {"gpt_oss", R"({"swiglu_limit": 9})", "swiglu_limit"},
           {"llama4_text", R"({"moe_layers": [0, 3]})", "moe_layers"},
           {"llama4_text", R"({"no_rope_layers": [1, 1, 0, 1, 1]})", "no_rope_layers"},
           {"gpt2", R"({"scale_attn_by_inverse_layer_idx": true})", "scale_attn_by_inverse_layer_idx"}}) {
    Changed model(family);
    model.config.merge_patch(Json::parse(patch));
    EXPECT_THAT(model.Error(), HasSubstr(named)) << patch;
  }
}

TEST(Import, RefusesKeysThatChangeWhatTheWeightsMean) {
  const auto model = Pretrained::Open(Fixture("transformers/llama"));
  Config config = LoadConfig("train", Strings{"weight_form=maxtext"});
  EXPECT_THAT(ErrorOf([&] { AdoptModel(config, model->config()); }), HasSubstr("weight_form"));
  config = model->config();
  config.trainable_position_size = 8;
  EXPECT_THAT(ErrorOf([&] { WeightsOf(*model, config); }), HasSubstr("no tensor for decoder/position_embedder"));
}

TEST(Import, PublishedConfigsHaveTheirPublishedSizes) {
  SKIP_WITHOUT(Shared("data/hf-configs"));
  for (const auto& [name, parameters] : std::map<std::string, int64_t>{{"Llama-2-7b-hf", 6'738'415'616},
                                                                       {"Llama-3.2-1B-Instruct", 1'235'814'400},
                                                                       {"Meta-Llama-3.1-8B", 8'030'261'248},
                                                                       {"Mistral-7B-v0.1", 7'241'732'096},
                                                                       {"Mixtral-8x7B-v0.1", 46'702'792'704},
                                                                       {"Qwen3-30B-A3B", 30'532'122'624},
                                                                       {"Qwen3-8B-FP8", 8'190'735'360},
                                                                       {"Olmo-3.1-32B-Instruct", 32'233'522'176},
                                                                       {"Qwen2.5-0.5B", 494'032'768},
                                                                       {"Qwen3-0.6B", 596'049'920},
                                                                       {"gemma-7b", 8'537'680'896},
                                                                       {"gpt-oss-20b", 20'914'757'184},
                                                                       {"gemma-2-2b", 2'614'341'888},
                                                                       {"gemma-3-1b-it", 999'885'952},
                                                                       {"gemma-3-27b-it", 27'009'346'304}}) {
    const Config config = ReadHubConfig(ReadFile(Shared("data/hf-configs") / name / "config.json", 1 << 20));
    EXPECT_EQ(CountParameters(ModelWeights(config)), parameters) << name;
    EXPECT_EQ(WriteHubConfig(config).model.Values(), TextOnly(config).Values()) << name;
  }
}

}  // namespace
}  // namespace weft
