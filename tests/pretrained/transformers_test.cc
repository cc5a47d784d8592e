// Against what tests/oracles/transformers_oracle.py recorded.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "pretrained/models.h"
#include "weft/graph/autodiff.h"
#include "weft/hub/source.h"
#include "weft/models/family.h"
#include "weft/pretrained/export.h"
#include "weft/pretrained/weight_map.h"

namespace weft {
namespace {

class AgainstTransformers : public testing::TestWithParam<std::string> {
 protected:
  Path folder_ = Fixture("transformers") / GetParam();
  std::unique_ptr<Pretrained> model_ = Pretrained::Open(folder_);
  Config config_ = model_->config();
  NamedArrays record_ = ReadSafetensors(folder_ / "record.safetensors");
  Array inputs_ = record_.at("inputs");
};

TEST_P(AgainstTransformers, LogitsAgree) { EXPECT_TRUE(Close(LogitsOf(folder_, inputs_), record_.at("logits"), 1e-4)); }

TEST_P(AgainstTransformers, LogitsAgreeWithFusedWeights) {
  config_.fused_mlp = true;
  config_.fused_qkv =
      !config_.decoder_block.starts_with("gemma4") && !FamilyOf(config_).parts(config_).attention.output_gate;
  EXPECT_TRUE(Close(DocumentLogits(config_, WeightsOf(*model_, config_), inputs_), record_.at("logits"), 1e-4));
}

TEST_P(AgainstTransformers, GradientsAgree) {
  config_.weight_dtype = "float32";
  const Shape& shape = inputs_.shape();
  const Arrays batch{inputs_, record_.at("targets"), Tabulate(kI32, shape, [](int64_t i) { return i; }),
                     Array(kI32, shape), Tabulate(kF32, shape, [](int64_t) { return 1; })};
  const Arrays gradients = ComputeWith(WeightsOf(*model_, config_), batch, [&](Variables& variables, const Tensors& t) {
    const Loss loss = CrossEntropy(TraceModel(config_, variables, Pass::OverPackedRows(t[2], t[3]), t[0]), t[1], t[4]);
    return Differentiate({ParametersOf(variables.weights), {loss.total}}).gradients;
  });
  NamedArrays ours;
  for (const Weight& weight : ModelWeights(config_)) ours.emplace(weight.name, gradients[ours.size()]);
  const WeightMap map = MapWeights(config_, config_);
  EXPECT_EQ(map.size(), record_.size() - 3);
  ThreadPool pool(1);
  for (const auto& [name, tensor] : map) {
    if (!tensor.learned) continue;
    EXPECT_TRUE(Close(tensor.Export(ours, kF32, pool), record_.at("grads/" + name), 1e-4)) << name;
  }
}

TEST_P(AgainstTransformers, TheCacheAgreesWithTheWholePass) {
  ExpectCacheAgrees(config_, WeightsOf(*model_, config_), inputs_);
}

TEST_P(AgainstTransformers, AnEarlierDocumentInTheRowChangesNothing) {
  constexpr int64_t kEarlier = 7;
  const Shape shape{1, kEarlier + inputs_.count()};
  const auto row = [&](const std::function<double(int64_t)>& element) {
    return Tabulate(kI32, shape,
                    [&](int64_t i) { return i < kEarlier ? static_cast<double>(i) : element(i - kEarlier); });
  };
  const Array packed = RowLogits(config_, WeightsOf(*model_, config_), row([&](int64_t i) { return inputs_.At(i); }),
                                 row([](int64_t i) { return i; }),
                                 Tabulate(kI32, shape, [](int64_t i) { return i < kEarlier ? 1 : 2; }));
  const Array& alone = record_.at("logits");
  EXPECT_TRUE(Close(Array::Floats(alone.shape(), packed.floats().last(alone.count())), alone, 1e-4));
}

TEST_P(AgainstTransformers, ImportThenExportGivesTheSameBits) {
  const TempFolder copy;
  Export(config_, *model_, copy.path());
  const SafetensorsReader before(folder_ / "model.safetensors");
  const NamedArrays after = ReadSafetensors(copy / "model.safetensors");
  EXPECT_EQ(after.size(), before.entries().size());
  for (const auto& [name, entry] : before.entries()) {
    if (!entry.dtype) continue;  // DeepSeek V4's table of experts, which is exported as floats. Its head has two names.
    EXPECT_TRUE(SameBits(after.at(name == "head.weight" ? "lm_head.weight" : name), before.Read(name))) << name;
  }
  EXPECT_EQ(Pretrained::Open(copy.path())->config().Values(), config_.Values());
  EXPECT_EQ(config_.eos_token_ids, (Strings{"2", "5"}));
}

INSTANTIATE_TEST_SUITE_P(Families, AgainstTransformers,
                         testing::Values("deepseek_v2", "deepseek_v3", "deepseek_v32", "deepseek_v4", "llama",
                                         "mistral", "qwen2", "qwen3", "gemma", "gemma2", "gemma3_text", "gemma4_text",
                                         "gemma4_text_experts", "gemma4_text_small", "gpt_oss", "llama4_text", "olmo3",
                                         "gpt2", "mixtral", "qwen3_moe", "qwen3_next", "qwen3_5_text",
                                         "qwen3_5_moe_text"),
                         [](const auto& info) { return info.param; });

TEST(RealModels, GiveTransformersGreedyTokens) {
  for (const auto& record : nlohmann::json::parse(ReadFile(Fixture("transformers/greedy.json"), 1 << 20))) {
    const std::string name = record["model"];
    try {
      for (const char* file : {"config.json", "model.safetensors", "tokenizer.json"}) Source(name).Get(file);
    } catch (const Error& error) {
      GTEST_SKIP() << "the hub cannot be had: " << error.what();
    }
    const auto model = Pretrained::Open(name);
    std::vector<int32_t> next = TokenizerFor(model->config(), *model).Encode(record["prompt"].get<std::string>());
    ASSERT_EQ(next, record["ids"].get<std::vector<int32_t>>());

    Decoder decoder(model->config(), WeightsOf(*model, model->config()), std::ssize(next) + 100);
    std::vector<int32_t> made;
    while (made.size() < 100) {
      const auto logits = decoder.Feed(next);
      next = {made.emplace_back(std::ranges::max_element(logits) - logits.begin())};
    }
    EXPECT_EQ(made, record["continuation"].get<std::vector<int32_t>>()) << name;
  }
}

}  // namespace
}  // namespace weft
