// What users have stored must open in every later release.

#include "cli/program.h"

namespace weft {
namespace {

// All are the same run. From the second on, it was saved in pieces, by two ranks.
class StoredRun : public Program, public testing::WithParamInterface<const char*> {};
INSTANTIATE_TEST_SUITE_P(Versions, StoredRun, testing::Values("run_v1", "run_v2", "run_v3"));

TEST_P(StoredRun, DecodesAndResumes) {
  std::filesystem::copy(Fixture(GetParam()), folder_.path(), std::filesystem::copy_options::recursive);
  EXPECT_EQ(Shell("weft decode out/train prompt='warp and' max_new_tokens=12").out, "warp and weft make cl\n");

  const size_t before = Exists("out/train/metrics.jsonl") ? Records("out/train/metrics.jsonl").size() : 0;
  ASSERT_THAT(Shell("weft train run.yml steps=102"), Exits(0, "Training steps 100 to 101"));
  const auto records = Records("out/train/metrics.jsonl");
  ASSERT_EQ(records.size(), before + 2);
  // The first loss depends on the weights and the data's position, and the second on the optimizer's state too.
  EXPECT_NEAR(records[before]["learning/loss"], 0.0305648, 1e-5);
  EXPECT_NEAR(records.back()["learning/loss"], 0.0164771, 1e-5);
}

}  // namespace
}  // namespace weft
