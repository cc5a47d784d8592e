#include <cmath>

#include "view/runs.h"
#include "weft/view/parting.h"

namespace weft::view {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::vector<History> ReadPair(const std::string& base, const std::string& run) {
  const TempFolder folder;
  return {Read(folder.Write("a.txt", base)), Read(folder.Write("b.txt", run))};
}

std::vector<std::string> Judged(Verdict verdict, std::span<const History> runs, const Tolerance& tolerance = {}) {
  std::vector<std::string> labels;
  for (const Figure& figure : CompareFigures(runs, tolerance)) {
    if (figure.cells[1].verdict == verdict) labels.push_back(figure.label);
  }
  return labels;
}

std::vector<std::string> Worse(MadeUpRun run, const Tolerance& tolerance = {}) {
  run.seed = 1;
  return Judged(Verdict::kWorse, ReadPair(MadeUpRun().Text(), run.Text()), tolerance);
}

TEST(Figures, AreThoseOfTheReferencePage) {
  SKIP_WITHOUT(ReferencePage());
  const TempFolder folder;
  const std::vector<Path> logs = ReferenceLogs(folder);
  const std::vector<History> runs{Read(logs[0]), Read(logs[1])};
  std::map<std::string, std::string> rows;
  for (const auto& [label, meaning, cells, is_fact] : CompareFigures(runs, {})) {
    rows[label] = label + cells[0].value + cells[1].value + cells[1].difference;
  }
  // The page's text has a row on a line, with nothing between its cells.
  const std::string page = ReadFile(ReferencePage(), 1 << 20);
  for (const char* label : {"Parameters", "Final loss", "TFLOP/s", "Tok/s", "Avg s/step", "Memory %", "JAX"}) {
    EXPECT_NE(page.find('\n' + rows.at(label) + '\n'), page.npos) << rows[label];
  }
  EXPECT_EQ(rows["Median s/step"], "Median s/step0.1600.158-0.002");
  // Its extra second a step is one more checkpoint stall.
  EXPECT_EQ(rows["Stalls, s"], "Stalls, s27.447.3+19.894");
  EXPECT_THAT(Judged(Verdict::kWorse, runs), IsEmpty());
  EXPECT_THAT(FindParting(runs[0], runs[1], 0.1).words, HasSubstr("the same on all 20 common steps"));
}

TEST(Figures, NoiseAndStallsAreNoRegression) {
  EXPECT_THAT(Worse({}), IsEmpty());
  EXPECT_THAT(Worse({.slowness = [](int step) { return step % 30 == 0 ? 40 : 1; }}), IsEmpty());
  EXPECT_THAT(Worse({.slowness = [](int step) { return step == 99 ? 40 : 1; }}), IsEmpty());
  EXPECT_THAT(Worse({.extra_loss = [](int step) { return 0.1 * std::sin(step * step); }}), IsEmpty());
  EXPECT_THAT(Worse({.slowness = [](int) { return 1.5; }, .tokens = 2000}), IsEmpty());
  EXPECT_THAT(Worse({.steps = 200}), IsEmpty());
}

TEST(Figures, RegressionsAreFound) {
  const MadeUpRun slower{.slowness = [](int) { return 1.1; }};
  EXPECT_THAT(Worse(slower), ElementsAre("Tok/s", "Median tok/s", "Avg s/step", "Median s/step"));
  EXPECT_THAT(Worse(slower, {.speed = 15}), IsEmpty());
  EXPECT_THAT(Judged(Verdict::kBetter, ReadPair(slower.Text(), MadeUpRun().Text())), testing::SizeIs(4));
  EXPECT_THAT(Worse({.slowness = [](int step) { return step % 4 == 0 ? 5 : 1; }}), ElementsAre("Avg s/step"));
  // A tenth of the noise between batches, which both runs share.
  EXPECT_THAT(Worse({.extra_loss = [](int) { return 0.006; }}), ElementsAre("Final loss", "Loss, steps 90–99"));
  EXPECT_THAT(Worse({.steps = 50}), ElementsAre("Steps"));
  EXPECT_THAT(Worse({.extra_loss = [](int step) { return step > 95 ? NAN : 0; }}),
              ElementsAre("Final loss", "Loss, steps 90–99"));
}

TEST(Figures, JudgeFailuresMemoryAndRewards) {
  const auto worse = [](const std::string& base, const std::string& run) {
    return Judged(Verdict::kWorse, ReadPair(base, run));
  };
  const std::string step = "completed step: 0, seconds: 1.000, loss: 2.000\n";
  EXPECT_THAT(worse(step + "EXIT_CODE=0\n", step + "EXIT_CODE=137\n"), ElementsAre("Fault"));
  EXPECT_THAT(worse(step + "Using (GB) 1 / 10 (10%)\n", step + "Using (GB) 2 / 10 (20%)\n"), ElementsAre("Memory %"));
  EXPECT_THAT(worse(step + "Using (GB) 1 / 10 (10%)\n", step + "Using (GB) 1 / 5 (20%)\n"), IsEmpty());
  EXPECT_THAT(worse("completed step: 0, reward: 2, loss: 1\n", "completed step: 0, reward: 1, loss: 2\n"),
              ElementsAre("Reward, step 0"));
}

TEST(Parting, IsTheFirstStepBeyondTheTolerance) {
  const auto parting = [](const MadeUpRun& run) {
    const std::vector<History> runs = ReadPair(MadeUpRun().Text(), run.Text());
    return FindParting(runs[0], runs[1], 0.1);
  };
  EXPECT_EQ(parting({.steps = 40}).words, "The losses are the same on all 40 common steps.");
  EXPECT_EQ(parting({.extra_loss = [](int step) { return step < 7 ? 0 : 2e-6; }}).words,
            "The losses differ from step 7, but by at most 2e-06 on all 100 common steps.");
  const Parting late = parting({.extra_loss = [](int step) { return step < 7 ? 0 : step < 30 ? 2e-6 : 0.01; }});
  EXPECT_EQ(late.differs, 7);
  EXPECT_EQ(late.parts, 30);
  EXPECT_EQ(parting({.extra_loss = [](int step) { return step == 12 ? NAN : 0; }}).parts, 12);
  EXPECT_FALSE(
      FindParting(Read(Fixture("maxtext_run/train.log")), Read(Fixture("maxtext_run/metrics.txt")), 0).differs);
}

}  // namespace
}  // namespace weft::view
