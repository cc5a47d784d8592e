#include "support/files.h"
#include "weft/report/goodput.h"
#include "weft/report/metrics.h"
#include "weft/report/progress.h"

namespace weft {
namespace {

TEST(MetricsWriter, ResumesAVersionOneFileWithoutRepeatsOrLosses) {
  const std::string first = R"({"format_version":1,"learning/loss":4.0,"run_name":"a","step":0.0})"
                            "\n";
  const std::string second = R"({"format_version":1,"learning/loss":3.5,"run_name":"a","step":1.0})"
                             "\n";
  const std::string others = R"({"run_name":"b","step":7.0})"
                             "\nnot a record\n";
  const TempFolder folder;
  const Path file = folder.Write("m.jsonl", first + others +
                                                R"({"run_name":"a","step":1.0})"
                                                "\n"
                                                R"({"learning/lo)");
  MetricsWriter({file, folder / "./m.jsonl"}, "a", 1).Write(1, {{"learning/loss", 3.5}});
  EXPECT_EQ(ReadFile(file, 1000), first + others + second);
}

TEST(DescribeDuration, UsesTheTwoLargestUnits) {
  EXPECT_EQ(DescribeDuration(45.9), "45s");
  EXPECT_EQ(DescribeDuration(185), "3m 05s");
  EXPECT_EQ(DescribeDuration(7800), "2h 10m");
}

TEST(Goodput, GoesOnFromAFileOfVersion1WhoseLastLineWasCutShort) {
  const TempFolder folder;
  CopyFile(Fixture("goodput_v1.jsonl"), folder / "goodput.jsonl");
  for (const char* starts : {"over 3 starts", "over 4 starts"}) {
    EXPECT_THAT(
        Goodput(folder / "goodput.jsonl", {}).Finish(),
        testing::AllOf(testing::HasSubstr(starts), testing::HasSubstr(": training 900.0s, start-up "),
                       testing::EndsWith("data 10.0s, checkpoints 20.0s, evaluation 25.0s, repeated steps 40.0s")));
  }
}

}  // namespace
}  // namespace weft
