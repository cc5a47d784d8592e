// How much of MaxText's configs Weft takes.

#include <fmt/ranges.h>

#include <iostream>

#include "cli/program.h"
#include "keys/table.h"
#include "weft/config/derived.h"
#include "weft/config/reference.h"
#include "weft/config/sections.h"
#include "weft/models/checks.h"

namespace weft {
namespace {

// With the sections that hold them.
std::set<std::string> TestedKeys() {
  std::set<std::string> keys;
  for (const Trial& trial : Trials()) {
    for (const std::string& change : trial.changes) {
      const std::string key = KeyOf(change);
      keys.insert({TableName(key), key.substr(0, key.find('.'))});
    }
  }
  for (const DerivedKey& key : DerivedKeys()) keys.emplace(key.name);  // tests/config/derived_test.cc has them all.
  return keys;
}

TEST(Coverage, NineteenInTwentySemanticKeysAreImplementedAndTested) {
  const Path table = Shared("reference/maxtext-keys.tsv");
  SKIP_WITHOUT(table);
  const std::string coverage = "\n" + KeyCoverage();
  const std::set<std::string> tested = TestedKeys();
  Strings left, untested;
  int all = 0;
  for (const std::string& row : Parted(ReadFile(table, 1 << 20), '\n')) {
    if (row.find("\tyes\tsemantic\t") == row.npos) continue;
    const std::string key = row.substr(0, row.find('\t'));
    ++all;
    if (coverage.find("\n" + key + "\timplemented") == coverage.npos) {
      left.push_back(key);
    } else if (!tested.contains(TableName(key))) {
      untested.push_back(key);
    }
  }
  std::cout << fmt::format("{} of {} keys are implemented. These are not: {}\n", all - left.size(), all,
                           fmt::join(left, " "));
  EXPECT_EQ(all, 438);
  EXPECT_LE(20 * std::ssize(left), all);
  EXPECT_EQ(fmt::to_string(fmt::join(untested, " ")), "") << "give each a line in effects.txt";
}

TEST(Coverage, TheFilesThatAreSaidToTestAKeyNameIt) {
  for (const auto& [probe, file, keys] : Trials()) {
    if (probe != "elsewhere") continue;
    const std::string text = ReadFile(Path(WEFT_SOURCE_DIR) / "tests" / file.substr(1), 1 << 20);
    for (const std::string& key : keys) EXPECT_TRUE(text.find(key) != text.npos) << key << " is not in" << file;
  }
}

using MaxTextsFiles = Program;

TEST_F(MaxTextsFiles, Resolve) {
  const Path configs = Shared("data/maxtext-configs");
  SKIP_WITHOUT(configs);
  const std::string maverick = "tpu/v6e/inference/llama4_maverick_v6e-64.yml";
  // With a part of the error.
  const std::map<Path, std::string> exceptions{
      {"inference/vllm.yml", "vllm_rpa"},  // It configures a plugin inside vLLM. weft serve takes that place.
      {"post_train/lora_module_path.yml", "unknown key"},  // It is a table of patterns by model, and no config.
      {maverick, "needs a chunk_attn_window_size"},        // MaxText needs that too, and takes it from model_name.
  };
  int files = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(configs)) {
    const Path& file = entry.path();
    if (file.extension() != ".yml") continue;
    const auto exception = exceptions.find(file.lexically_relative(configs));
    const bool resolves = exception == exceptions.end();
    EXPECT_THAT(Shell(fmt::format("weft config '{}'", file.string())),
                Exits(resolves ? 0 : 2, resolves ? "" : exception->second))
        << file;
    ++files;
  }
  EXPECT_GT(files, 100);
  EXPECT_THAT(Shell(fmt::format("weft config '{}' model_name=llama4-17b-128e", (configs / maverick).string())),
              Exits(0));
}

TEST(Coverage, TheConfigInAnOlderMaxTextsLogLoads) {
  const Path log = Shared("reference/specs/llama-finetune-log.txt");
  SKIP_WITHOUT(log);
  std::set<std::string> lines;
  for (std::string line : Parted(ReadFile(log, 1 << 20), '\n')) {
    if (!line.starts_with("Config param ")) continue;
    std::ranges::replace(line, '(', '[');  // From Python's notation to YAML.
    std::ranges::replace(line, ')', ']');
    if (line.ends_with(": ")) line += "''";
    lines.insert(line.starts_with("Config param decoder_block") ? "decoder_block: llama2" : line.substr(13));
  }
  ASSERT_GT(lines.size(), 350);
  const TempFolder folder;
  Config config = LoadConfig("train", Strings{folder.Write("dump.yml", fmt::to_string(fmt::join(lines, "\n")))});
  EXPECT_EQ(ErrorOf([&] { CheckModel(config); }), "(no error)");
  EXPECT_EQ(config.rope_type, "llama3.1");  // The log says default, and MaxText then goes by the model's name.
  config.device_count = 8;
  EXPECT_EQ(ErrorOf([&] { CheckDerived(config, /*devices_known=*/true); }), "(no error)");
  config.device_count = 4;
  EXPECT_THAT(ErrorOf([&] { CheckDerived(config, /*devices_known=*/true); }), HasSubstr("set per_device_batch_size"));
}

}  // namespace
}  // namespace weft
