#include <cmath>

#include "support/events.h"
#include "support/files.h"
#include "weft/report/prometheus.h"
#include "weft/report/tensorboard.h"

namespace weft {
namespace {

void WriteSteps(EventWriter& events, int64_t first, int64_t end, double loss) {
  for (int64_t step = first; step < end; ++step) {
    events.Write(step, {{"learning/loss", loss}});
    if (step % 2 == 1) events.Write(step, {{"eval/avg_loss", loss}});
  }
}

void Start(const Path& folder, int64_t first, int64_t end, double loss, bool evaluates_first = false) {
  EventWriter events(folder, first, evaluates_first);
  events.WriteTexts(first, {{"steps", "9"}});
  if (evaluates_first) events.Write(first - 1, {{"eval/avg_loss", loss}});
  WriteSteps(events, first, end, loss);
}

TEST(EventWriter, KeepsEachStepOnceThroughManyStarts) {
  const TempFolder folder;
  Start(folder.path(), 0, 4, 1);
  Start(folder.path(), 3, 6, 2);
  Start(folder.path(), 5, 8, 3);
  Start(folder.path(), 4, 5, 4, /*evaluates_first=*/true);  // From an older checkpoint than the start before.
  auto scalars = ReadScalars(folder.path());
  EXPECT_EQ(scalars["learning/loss"], (Points{{0, 1}, {1, 1}, {2, 1}, {3, 2}, {4, 4}}));
  EXPECT_EQ(scalars["eval/avg_loss"], (Points{{1, 1}, {3, 4}}));
  EXPECT_EQ(ListFolder(folder.path()).size(), 3);
}

TEST(EventWriter, GoesOnFromAFileThatEndsAnywhere) {
  const TempFolder whole;
  Start(whole.path(), 0, 2, 1);
  const Path file = ListFolder(whole.path()).at(0).path;
  const std::string bytes = ReadFile(file, 1 << 20);
  for (size_t size = 0; size < bytes.size(); size += 13) {
    const TempFolder folder;
    folder.Write(file.filename(), bytes.substr(0, size) + std::string(size % 3 * 20, '\0'));  // As after a power cut.
    Start(folder.path(), 2, 3, 2);
    EXPECT_THAT(ReadScalars(folder.path())["learning/loss"],
                testing::AnyOf(Points{{2, 2}}, Points{{0, 1}, {2, 2}}, Points{{0, 1}, {1, 1}, {2, 2}}))
        << size;
  }
}

// tensorboardX wrote the fixture, so a cut that keeps some of it agrees with that on framing, checksums and fields.
TEST(EventWriter, CutsItsOwnFilesAndNoOthers) {
  for (const std::string suffix : {".weft", ".host"}) {
    const TempFolder folder;
    CopyFile(Fixture("tensorboardx.tfevents"), folder / ("events.out.tfevents.4000000000" + suffix));
    Start(folder.path(), 2, 3, 7);
    EXPECT_THAT(ReadScalars(folder.path())["learning/loss"],
                testing::UnorderedElementsAreArray(suffix == ".weft" ? Points{{0, 4}, {1, 3.5}, {2, 7}}
                                                                     : Points{{0, 4}, {1, 3.5}, {2, 3}, {2, 7}}));
    if (suffix == ".weft") {
      EXPECT_TRUE(exists(folder / "events.out.tfevents.4000000001.weft"));
    }
  }
}

TEST(PrometheusGauges, LabelsLayersAndKeepsANameAsText) {
  const Metrics metrics{{"activ_mean/layer_000", 0.5}, {"activ_mean/layer_010", -HUGE_VAL}, {"learning/loss", NAN}};
  EXPECT_EQ(PrometheusGauges(metrics, R"(a"}\)"), R"(# HELP weft_activ_mean The run's latest value.
# TYPE weft_activ_mean gauge
weft_activ_mean{run_name="a\"}\\",layer="0"} 0.5
weft_activ_mean{run_name="a\"}\\",layer="10"} -Inf
# HELP weft_learning_loss The run's latest value.
# TYPE weft_learning_loss gauge
weft_learning_loss{run_name="a\"}\\"} NaN
)");
}

}  // namespace
}  // namespace weft
