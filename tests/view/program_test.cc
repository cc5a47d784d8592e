#include "cli/program.h"

#include "view/runs.h"

namespace weft::view {
namespace {

using Reporting = Program;

TEST_F(Reporting, ARunLeavesItsReportAndItsLogSaysTheSame) {
  ASSERT_THAT(Train("run_name=a steps=12 eval_files=valid.txt"), Exits(0, "Report: out/a/report.html"));
  EXPECT_THAT(Read("out/a/report.html"),
              AllOf(HasSubstr(R"("end":"finished")"), HasSubstr("Goodput %"), HasSubstr("Step GiB"),
                    HasSubstr(R"("given":true,"key":"steps")"), HasSubstr(R"("given":false,"key":"adam_b1")")));
  const History folder = view::Read(folder_ / "out/a"), log = view::Read(folder_ / "out/a/log.txt");
  EXPECT_GT(folder.step_gib.value_or(0), folder.device_gib.value_or(0) * folder.state_percent.value_or(0) / 100);
  EXPECT_TRUE(folder.facts.contains("Weft") && folder.facts.contains("Device") && folder.parameters > 1e4);
  for (const std::string_view tag : {kLoss, std::string_view("eval/avg_loss")}) {
    const Series differences = Subtract(log[tag], folder[tag]);
    EXPECT_EQ(differences.size(), 12) << tag;
    for (const Point& point : differences) EXPECT_NEAR(point.value, 0, 0.00051);
  }

  ASSERT_THAT(Train("run_name=b steps=12 eval_files=valid.txt learning_rate=1e-4"), Exits(0));
  const Outcome checked = Shell("weft report out/a out/b --check --tolerance speed=1e6");
  EXPECT_EQ(checked.status, 1);
  EXPECT_THAT(checked.out,
              AllOf(testing::ContainsRegex("Final loss[^\n]*WORSE"), HasSubstr("learning_rate: 0.01 -> 0.0001"),
                    HasSubstr("The losses "), testing::EndsWith("Regressed\n")));
  EXPECT_FALSE(Exists("report.html"));
  EXPECT_THAT(Shell("weft report out/b out/a --check --tolerance=speed=1e6% -o pages/both.html"),
              Exits(0, "pages/both.html"));
  EXPECT_THAT(Shell("weft report out && test -s report.html"), Exits(0));
}

TEST_F(Reporting, AFailedRunLeavesOneAndAFailedReportFailsNoRun) {
  EXPECT_THAT(Train("run_name=nan steps=20 learning_rate=1e30"), Exits(1));
  EXPECT_THAT(Read("out/nan/report.html"), HasSubstr(R"("fault":"error: at step)"));
  folder_.Write("out/a/report.html/in the way", "");
  EXPECT_THAT(Train("run_name=a steps=2"), Exits(0, "warning: the run has no report: cannot write"));

  // A sparse file, which stands for the records of a very long run.
  folder_.Write("out/long/report.html", "old");
  std::filesystem::resize_file(folder_.Write("out/long/completions.jsonl", ""), int64_t{3} << 30);
  EXPECT_THAT(Train("run_name=long steps=2"), Exits(0, "left to `weft report out/long`"));
  EXPECT_FALSE(Exists("out/long/report.html"));
}

TEST_F(Reporting, ChecksFoldersOfCases) {
  for (const char* name : {"main/a.txt", "main/b.txt", "branch/a.txt", "branch/new.txt"})
    folder_.Write(name, MadeUpRun().Text());
  folder_.Write("main/README.txt", "Nightly runs\n");
  EXPECT_THAT(Shell("weft report main branch --check").out, testing::EndsWith("Regressed in 1 of 3 cases\n"));
  folder_.Write("branch/b.log", "Segmentation fault\n");
  EXPECT_THAT(Shell("weft report main branch --check"), Exits(1));
  folder_.Write("branch/b.log", MadeUpRun().Text());
  EXPECT_THAT(Shell("weft report main branch --check"), Exits(0));
}

TEST_F(Reporting, RefusesMistakes) {
  folder_.Write("a.log", MadeUpRun().Text());
  EXPECT_THAT(Shell("weft report"), Exits(2, "name a run's folder"));
  EXPECT_THAT(Shell("weft report a.log --check"), Exits(2, "nothing was compared"));
  EXPECT_THAT(Shell("weft report -o a.log a.log"), Exits(2, "must end in .html"));
  EXPECT_THAT(Shell("weft report a.log -o"), Exits(2, "-o needs a value"));
  EXPECT_THAT(Shell("weft report a.log --chekc"), Exits(2, "unknown option --chekc"));
  for (const char* wrong : {"5", "speed", "speed=", "speed=-1", "pace=1", "%", "loss=1,"}) {
    EXPECT_THAT(Shell(fmt::format("weft report a.log --tolerance {}", wrong)), Exits(2, "loss=0.5,speed=10")) << wrong;
  }
  EXPECT_THAT(Shell("weft report a.log --watch --check"), Exits(2, "neither"));
  EXPECT_THAT(Shell("weft report books"), Exits(1, "no file in books is a log"));
  EXPECT_EQ(Read("a.log"), MadeUpRun().Text());
}

TEST_F(Reporting, WatchAnswersOnlyUnderThisMachinesNames) {
  if (Shell("command -v curl").status != 0) GTEST_SKIP() << "curl is not installed";
  folder_.Write("a.log", MadeUpRun().Text());
  const Outcome asked = Shell(R"sh(touch said; weft report a.log --watch --port 0 2>said & server=$!
    until url=$(grep -o 'http://[0-9.:]*' said); do kill -0 $server || exit 1; sleep 0.05; done
    ask() { curl -s --noproxy '*' -o body -w '%{http_code} ' "$@"; }
    ask $url/; ask $url/a.log; ask -H 'Host: example.com' $url/data; ask -H 'Host: localhost:1' $url/data
    ask "$url/data?edition=$(cut -d'"' -f4 body)"; echo $url; kill $server)sh");
  EXPECT_THAT(asked.out, testing::StartsWith("200 404 403 200 204 http://127.0.0.1:"));
}

}  // namespace
}  // namespace weft::view
