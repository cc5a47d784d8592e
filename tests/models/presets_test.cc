#include "weft/config/presets.h"

#include <fmt/ranges.h>

#include <regex>

#include "cli/program.h"
#include "config/load.h"
#include "weft/models/model.h"

namespace weft {
namespace {

using Presets = Program;

Config Named(std::string_view name) { return Load({fmt::format("model_name={}", name), "per_device_batch_size=1"}); }

TEST_F(Presets, HaveTheSizesThatMaxTextCounts) {
  const Path table = Shared("reference/maxtext-model-sizes.tsv");
  SKIP_WITHOUT(table);
  std::istringstream rows(ReadFile(table, 1 << 20));
  std::string name;
  std::getline(rows, name);
  int64_t parameters = 0;
  int checked = 0;
  for (double tflops = 0; rows >> name >> parameters >> tflops;) {
    const Config config = Named(name);
    EXPECT_EQ(CountParameters(ModelWeights(config)), parameters) << name;
    EXPECT_NEAR(CountFlops(config).total() / 1e12, tflops, 5.1e-5) << name;
    ++checked;
  }
  EXPECT_EQ(checked, 60);
}

TEST_F(Presets, HaveThePublishedSizes) {
  EXPECT_EQ(CountParameters(ModelWeights(Named("llama3.1-8b"))), 8'030'261'248);
  EXPECT_EQ(CountParameters(ModelWeights(Named("llama3.2-1b"))), 1'235'814'400);
  EXPECT_EQ(CountParameters(ModelWeights(Named("llama3.2-3b"))), 3'212'749'824);
  EXPECT_EQ(CountParameters(ModelWeights(Named("mixtral-8x22b"))), 140'630'071'296);
  EXPECT_EQ(CountParameters(ModelWeights(Named("qwen3-235b-a22b"))), 235'093'634'560);
  EXPECT_EQ(CountParameters(ModelWeights(Named("qwen3.5-9b"))), 8'953'803'264);
  EXPECT_EQ(CountParameters(ModelWeights(Named("qwen3.5-397b-a17b"))), 396'346'350'336);
  EXPECT_EQ(CountParameters(ModelWeights(Named("gpt2"))), 124'439'808);
}

TEST_F(Presets, EqualMaxTextsFilesHoweverThoseAreUsed) {
  const Path configs = Shared("data/maxtext-configs");
  SKIP_WITHOUT(configs);
  int checked = 0;
  for (const std::string_view name : PresetNames()) {
    const Path file = configs / "models" / fmt::format("{}.yml", name);
    // The first two differ from their model only in sharding rules. MaxText 0.2.7, which the presets follow, has since
    // corrected the other two.
    if (!exists(file) || name.starts_with("deepseek3-671b-") || name.starts_with("deepseek4")) continue;
    const std::string key = fmt::format("model_name={}", name);
    auto preset = Load({key}).Values();
    if (name == "gpt3-175b") {  // Its file also names data in a cloud, which a preset must not reach for unasked.
      EXPECT_EQ(preset.at("dataset_path"), Config().Values().at("dataset_path"));
      preset = Load({key, "dataset_path=gs://mlperf-llm-public2", "dataset_name=c4/en:3.0.4",
                     "eval_dataset_name=c4/en:3.0.5"})
                   .Values();
    }
    preset["tokenizer_type"] = Load({file}).Values().at("tokenizer_type");  // A preset names no tokenizer.
    EXPECT_EQ(Load({configs / "base.yml", key}).Values(), preset) << name;
    preset["model_name"] = Config().Values().at("model_name");
    EXPECT_EQ(Load({file}).Values(), preset) << name;
    ++checked;
  }
  EXPECT_EQ(checked, 58);
}

TEST_F(Presets, AFileKeepsWhatItsNameImplies) {
  const Path file = folder_.Write("models/llama3.1-8b.yml", "decoder_block: llama2\nbase_emb_dim: 48\n");
  const Config beside = Load({folder_.Write("a.yml", "model_name: llama3.1-8b-Instruct")});
  EXPECT_EQ(beside.emb_dim, 48);
  EXPECT_EQ(beside.rope_type, "llama3.1");
  EXPECT_EQ(Load({file}).rope_type, "llama3.1");
  EXPECT_THAT(Notes({file}), HasSubstr("implies rope_type=llama3.1"));
  EXPECT_EQ(Load({folder_.Write("b.yml", "base_config: models/llama3.1-8b.yml")}).rope_type, "llama3.1");
  EXPECT_EQ(Load({file, "rope_type=default"}).rope_type, "default");
  EXPECT_EQ(Load({folder_.Write("llama3.1-70b.yml", "model_name: llama3-70b\ndecoder_block: llama2")}).rope_type,
            "default");
  EXPECT_EQ(Named("llama3.3-70b").rope_type, "llama3.1");
  EXPECT_EQ(Named("gemma3-27b").query_pre_attn_scalar, 5376 / 32);
  EXPECT_TRUE(Named("olmo3-32b").qk_norm_across_heads);
}

TEST_F(Presets, TheirLengthIsNoPartOfTheModel) {
  EXPECT_EQ(Named("gpt2").max_target_length, 1024);
  EXPECT_EQ(Load({"model_name=gpt2", "max_target_length=256"}).max_target_length, 256);
}

TEST_F(Presets, AreAllListed) {
  const Outcome list = Shell("weft models | tr -s ' '");
  EXPECT_EQ(list.err, "");
  EXPECT_EQ(std::ranges::count(list.out, '\n'), 1 + PresetNames().size());
  EXPECT_THAT(list.out, HasSubstr("\nllama3.1-8b llama2 8,030,261,248 32 4096 32 8 128 14336 128256\n"));
  EXPECT_THAT(Shell("weft models my.yml vocab_size=100").out, HasSubstr("\n24,992 parameters\n"));
  EXPECT_THAT(Shell("weft models lama2-7b"), Exits(2, "did you mean llama2-7b?"));
}

TEST_F(Presets, AHuggingFaceModelIsShownWithoutItsWeights) {
  folder_.Write("tiny/config.json", ReadFile(Fixture("eval/tiny/config.json"), 1 << 20));
  EXPECT_THAT(Shell("weft models tiny").out, AllOf(HasSubstr("\n6,204 parameters\n"), HasSubstr("x 56 tokens")));
}

TEST_F(Presets, ShowTheTreeOfMaxTextsLog) {
  const Path log = Shared("reference/specs/llama-finetune-log.txt");
  SKIP_WITHOUT(log);
  const std::string text = ReadFile(log, 1 << 20);
  const size_t start = text.find("State({");
  std::istringstream lines(text.substr(start, text.find("\n})", start) - start));
  const std::regex name(R"(^( +)'(\w+)': (Param\( # ([\d,]+))?)");
  const std::regex shape(R"(shape=\((.*?),?\), dtype=bfloat16)");
  Strings path;
  std::string count;
  std::string expected = "weight shape parameters\n";
  std::smatch match;
  for (std::string line; std::getline(lines, line);) {
    if (std::regex_search(line, match, name)) {
      path.resize(match.length(1) / 2 - 1);
      path.push_back(match[2]);
      count = match[4];
    } else if (std::regex_search(line, match, shape)) {
      expected += fmt::format("{} ({}) {}\n", fmt::join(path, "/"), match.str(1), count);
    }
  }
  EXPECT_EQ(Shell("weft models llama3.1-8b per_device_batch_size=1 | tr -s ' '").out,
            expected + "\n8,030,261,248 parameters\n95.5158 TFLOPs a training step, on 1 x 2048 tokens\n");
}

}  // namespace
}  // namespace weft
