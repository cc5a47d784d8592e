// The recipes in configs/, cut short.

#include "cli/program.h"

namespace weft {
namespace {

using Recipes = Program;

std::string Start(std::string_view recipe) {
  return fmt::format(
      "weft train '{}/configs/{}.yml' train_files=books run_name=a steps=12 max_target_length=32 "
      "per_device_batch_size=4",
      WEFT_SOURCE_DIR, recipe);
}

TEST_F(Recipes, TheQuickstartLearnsAndExports) {
  ASSERT_THAT(Shell(Start("quickstart")), Exits(0));
  EXPECT_LT(Records("out/a/metrics.jsonl").back()["learning/loss"], 1.5);
  ASSERT_THAT(Shell("weft export out/a exported"), Exits(0));
  EXPECT_THAT(Read("exported/config.json"), testing::HasSubstr("Qwen3ForCausalLM"));
}

TEST_F(Recipes, TheCpuSpeedrunLearnsAndDecodes) {
  ASSERT_THAT(Shell(Start("speedrun-cpu")), Exits(0));
  EXPECT_LT(Records("out/a/metrics.jsonl").back()["learning/loss"], 1.5);
  EXPECT_THAT(Shell("weft decode out/a 'prompt=It was the' max_new_tokens=4").out, testing::HasSubstr("best of times"));
}

}  // namespace
}  // namespace weft
