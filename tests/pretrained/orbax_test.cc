#include <nlohmann/json.hpp>
#include <sstream>

#include "pretrained/models.h"
#include "support/pieces.h"
#include "weft/pretrained/export.h"
#include "weft/pretrained/maxtext_config.h"
#include "weft/pretrained/orbax_export.h"

namespace weft {
namespace {

using Json = nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;

// What tests/oracles/orbax_oracle.py recorded.
Json Record(const std::string& file, const std::string& name) {
  return Json::parse(ReadFile(Fixture("orbax") / file, 1 << 20)).at(name);
}

Strings Split(const std::string& text) {
  std::istringstream words(text);
  return {std::istream_iterator<std::string>(words), {}};
}

Config ConfigOf(const std::string& keys) { return LoadConfig("export", Split(keys + " dtype=float32")); }

std::unique_ptr<Pretrained> OpenFixture(const std::string& name, const std::string& more = "") {
  return Pretrained::Open(Fixture("orbax") / name,
                          ConfigOf(Record("models.json", name)["keys"].get<std::string>() + " " + more));
}

std::unique_ptr<Pretrained> OpenExport(const Path& folder) {
  return Pretrained::Open(folder, ConfigOf(ReadFile(folder / "keys.txt", 1 << 20)));
}

double LossOf(const Pretrained& model) {
  const std::vector<int32_t> tokens{3, 17, 5, 0, 22, 9, 9, 14, 1, 20, 6, 11, 2};
  const int64_t length = std::ssize(tokens) - 1;
  const Config& config = model.config();
  const Array logits =
      DocumentLogits(config, WeightsOf(model, config), Array::Ints({1, length}, std::span(tokens).first(length)));
  double sum = 0;
  for (int64_t t = 0; t < length; ++t) {
    double mass = 0;
    for (int64_t id = 0; id < config.vocab_size; ++id) mass += std::exp(logits.At(t * config.vocab_size + id));
    sum += std::log(mass) - logits.At(t * config.vocab_size + tokens[t + 1]);
  }
  return sum / static_cast<double>(length);
}

void ExportWith(const Pretrained& model, const Path& folder, bool scanned, int64_t axis = 1) {
  Config config = model.config();
  config.scan_layers = scanned;
  config.param_scan_axis = axis;
  ExportOrbax(config, model, folder);
}

class OrbaxCase : public testing::TestWithParam<std::string> {};

TEST_P(OrbaxCase, HasMaxTextsLoss) {
  EXPECT_NEAR(LossOf(*OpenFixture(GetParam())), Record("models.json", GetParam())["loss"].get<double>(), 1e-5);
}

TEST_P(OrbaxCase, LoadsInAnyPieces) {
  const auto model = OpenFixture(GetParam());
  const NamedArrays whole = WeightsOf(*model, model->config());
  NamedPieces pieces;
  for (const auto& [name, array] : whole)
    pieces[name] = CutAtRandom(array.dtype(), array.shape(), Random(1).Fork(name));
  model->LoadPieces(model->config(), pieces);
  for (const auto& [name, array] : whole) EXPECT_TRUE(SameBits(Assemble(pieces[name]), array)) << name;
}

// The same steps as the oracle's, which gave the result to MaxText.
TEST_P(OrbaxCase, ExportsWhatMaxTextLoaded) {
  const TempFolder folder;
  std::unique_ptr<Pretrained> model = OpenFixture(GetParam());
  const bool scanned = model->config().scan_layers;
  if (!Contains("default|envy|variants", GetParam())) {
    Export(model->config(), *model, folder / "hf");
    model = Pretrained::Open(folder / "hf");
  }
  ExportWith(*model, folder / "out", !scanned);
  const Json record = Record("exports.json", GetParam());
  EXPECT_EQ(Split(ReadFile(folder / "out/keys.txt", 1 << 20)), Split(record["keys"]));
  EXPECT_NEAR(LossOf(*OpenExport(folder / "out")), record["loss"].get<double>(), 1e-5);
}

INSTANTIATE_TEST_SUITE_P(Orbax, OrbaxCase,
                         testing::Values("llama2", "default", "mistral", "qwen2", "qwen3", "gemma", "gemma2", "gemma3",
                                         "olmo3", "gpt3", "mixtral", "envy", "gpt_oss", "llama4", "variants"),
                         [](const auto& info) { return info.param; });

TEST(Orbax, ItsLengthIsAtMostItsLearnedPositions) {
  const TempFolder folder;
  ExportWith(*OpenFixture("gpt3"), folder / "out", true);
  const Config config = OpenExport(folder / "out")->config();
  ASSERT_LT(config.trainable_position_size, Config().max_target_length);
  EXPECT_EQ(config.max_target_length, config.trainable_position_size);
}

TEST(Orbax, AnExportInItsOwnFormKeepsEveryBitAndMaxTextsTree) {
  const TempFolder folder;
  const auto model = OpenFixture("qwen3");
  ExportWith(*model, folder / "1", true);
  ExportWith(*model, folder / "0", true, 0);
  for (const char* name : {"0", "1"}) {
    const auto exported = OpenExport(folder / name);
    const NamedArrays back = WeightsOf(*exported, exported->config());
    for (const auto& [weight, array] : WeightsOf(*model, model->config()))
      EXPECT_TRUE(SameBits(back.at(weight), array));
    EXPECT_EQ(exported->config().weight_dtype, "bfloat16");
  }
  const auto tree = [](const Path& step) {
    return Json::parse(ReadFile(step / "items/_METADATA", 1 << 20))["tree_metadata"];
  };
  EXPECT_EQ(tree(folder / "1"), tree(Fixture("orbax/qwen3")));
  EXPECT_THAT(ErrorOf([&] { ExportWith(*model, folder / "1", true); }), HasSubstr("already exists"));
}

TEST(Orbax, NamesTheWeightsThatDoNotFit) {
  const auto fault = [](const std::string& name, const std::string& keys) {
    return ErrorOf([&] { OpenFixture(name, keys); });
  };
  EXPECT_THAT(fault("qwen3", "use_qk_norm=false"),
              HasSubstr("'params/params/decoder/layers/self_attention/key_norm/scale' is extra"));
  EXPECT_THAT(fault("gemma", "logits_via_embedding=false"), HasSubstr("'decoder/logits_dense/kernel' is missing"));
  EXPECT_THAT(fault("gemma", "vocab_size=25"),
              HasSubstr("embedding' is float32[24, 8], and should be floats of shape [25, 8]"));
  EXPECT_THAT(fault("qwen2", "param_scan_axis=1"), HasSubstr("param_scan_axis"));
  EXPECT_THAT(fault("mistral", "base_num_decoder_layers=1"), AllOf(HasSubstr("layers_1/"), HasSubstr("is extra")));
  EXPECT_THAT(fault("gpt3", "decoder_block=gpt2"), HasSubstr("Set decoder_block=gpt3"));
  EXPECT_THAT(fault("qwen3", "decoder_block=qwen3_next"), HasSubstr("Orbax checkpoints of decoder_block=qwen3_next"));
  EXPECT_THAT(fault("gemma", "weight_form=transformers"), HasSubstr("Leave weight_form unset"));
  EXPECT_THAT(ErrorOf([] { Pretrained::Open(Fixture("orbax/llama2")); }),
              HasSubstr("Give the config that MaxText had"));
}

TEST(Orbax, AModelThatMaxTextWouldComputeOtherwiseIsNotExported) {
  for (const char* keys :
       {"attention_bias=true", "mlp_bias=true", "partial_rotary_factor=0.5", "rope_max_timescale=10.5",
        "mlp_activations=[gelu_exact,linear]", "decoder_block=speedrun",
        "decoder_block=gemma2 normalization_layer_epsilon=0.001", "attention_type=local_sliding sliding_window_size=5",
        "decoder_block=qwen3 attention_bias=true", "decoder_block=mistral attn_logits_soft_cap=5",
        "rope_type=llama3.1 llama3_rope_factor=32", "model_name=gemma3-4b query_pre_attn_scalar=11",
        "model_name=olmo3-7b local_rope_use_scale=false",
        "model_name=qwen3-30b-a3b override_model_config=true weight_form=transformers norm_topk_prob=false",
        "weight_form=transformers final_logits_soft_cap=3"}) {
    EXPECT_THAT(WriteMaxTextConfig(ConfigOf(keys)).lost, HasSubstr(Split(keys).back()));
  }
  for (const std::string name : {"gemma3-27b", "olmo3-7b", "llama3.1-8b", "qwen2.5-7b", "gpt2"}) {
    EXPECT_EQ(WriteMaxTextConfig(ConfigOf("model_name=" + name)).lost, "");
  }
  const TempFolder folder;
  EXPECT_THAT(ErrorOf([&] { ExportWith(*Pretrained::Open(Fixture("transformers/llama")), folder / "out", true); }),
              AllOf(HasSubstr("MaxText cannot express"), HasSubstr("mlp_bias=true")));
  EXPECT_FALSE(exists(folder / "out"));
}

}  // namespace
}  // namespace weft
