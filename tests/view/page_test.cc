#include <cmath>

#include "view/browser.h"
#include "view/runs.h"
#include "weft/view/watcher.h"

namespace weft::view {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kLossPlot = "[data-tag='learning/loss'] .plot";
constexpr const char* kLossTip = "[data-tag='learning/loss'] .tip:not([hidden])";

class Page : public testing::Test {
 protected:
  void SetUp() override {
    if (!Browser::IsInstalled()) GTEST_SKIP() << "Chromium is not installed";
    browser_.emplace();
  }
  void TearDown() override {
    if (!browser_) return;
    EXPECT_THAT(browser_->faults, testing::IsEmpty());
  }

  Browser& Show(const std::vector<Path>& runs) {
    browser_->Open("file://" + folder_.Write("page.html", PageWith(MakeReport(FindCases(runs)).data)).string());
    return *browser_;
  }

  // A slower run whose loss parts at step 60.
  Browser& ShowPair() {
    folder_.Write("a/metrics.jsonl", MadeUpRun().Text());
    folder_.Write("a/config.yml", "learning_rate: 0.01\nsteps: 100\n");
    folder_.Write("b/metrics.jsonl", MadeUpRun{.extra_loss = [](int step) { return step < 60 ? 0 : -0.5; },
                                               .slowness = [](int) { return 1.2; }}
                                         .Text());
    folder_.Write("b/config.yml", "learning_rate: 0.02\nsteps: 1e2\n");
    return Show({folder_ / "a", folder_ / "b"});
  }

  // How many pixels of the loss's chart have the colour of that run.
  int Ink(int run) {
    browser_->Mouse("mouseMoved", kLossPlot);
    return browser_->Eval(fmt::format(R"({{
      const canvas = document.querySelector("{} canvas"), hex = getComputedStyle(canvas).getPropertyValue('--run{}');
      const colour = [1, 3, 5].map(i => parseInt(hex.slice(i, i + 2), 16));
      const pixels = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data;
      pixels.filter((_, i) => i % 4 == 0 && colour.every((part, j) => Math.abs(pixels[i + j] - part) < 4)).length
    }})",
                                      kLossPlot, run));
  }

  TempFolder folder_;
  std::optional<Browser> browser_;
};

TEST_F(Page, ComparesTwoRunsWithNothingFromOutside) {
  Browser& browser = ShowPair();
  EXPECT_EQ(browser.Text("h1"), "b against a");
  EXPECT_EQ(browser.Text("tr:has(td.worse) th"), "Tok/s|Median tok/s|Avg s/step|Median s/step");
  EXPECT_EQ(browser.Text("tr:has(td.better) th"), "Final loss|Loss, steps 90–99");
  EXPECT_EQ(browser.Text(".changes p"), "learning_rate: 0.01 → 0.02");
  EXPECT_THAT(browser.Text(".partings"), HasSubstr("part at step 60"));
  EXPECT_GT(std::min(Ink(0), Ink(1)), 500);
  browser.Click("#curves button[aria-pressed]");
  EXPECT_EQ(Ink(0), 0);
  std::erase(browser.requests, "data:,");
  EXPECT_THAT(browser.requests, testing::ElementsAre(testing::EndsWith("page.html")));
}

TEST_F(Page, HoversAndZooms) {
  Browser& browser = ShowPair();
  browser.Mouse("mouseMoved", kLossPlot, 0.999);
  const auto last = [&](const char* run) { return static_cast<float>(Read(folder_ / run)[kLoss].back().value); };
  EXPECT_EQ(browser.Text(kLossTip), fmt::format("step 99a{:.7g}b{:.7g}", last("a"), last("b")));
  browser.Mouse("mousePressed", kLossPlot, 0.5);
  browser.Mouse("mouseReleased", kLossPlot, 0.7);
  browser.Mouse("mouseMoved", "[data-tag='perf/step_time_seconds'] .plot", 0.999);
  EXPECT_THAT(browser.Text(".tip:not([hidden])"), testing::ContainsRegex("^step (69|70|71)a"));
  browser.Click(kLossPlot, 2);
  browser.Mouse("mouseMoved", kLossPlot, 0.001);
  EXPECT_THAT(browser.Text(kLossTip), testing::StartsWith("step 0a"));
  browser.Click(".partings button");
  EXPECT_THAT(browser.Text("#curves button"), HasSubstr("Steps 55–65"));
  for (const char* control : {"[type=range]", "[type=checkbox]", "label:last-child input"}) {
    browser.Click(fmt::format("#curves {}", control));
    EXPECT_GT(Ink(1), 300) << control;
  }
}

TEST_F(Page, FollowsTheThemeAndFitsAPhone) {
  Browser& browser = ShowPair();
  const auto background = [&] { return browser.Eval("getComputedStyle(document.body).backgroundColor"); };
  const auto light = background();
  browser.Call("Emulation.setEmulatedMedia",
               Browser::Json::parse(R"({"features":[{"name":"prefers-color-scheme","value":"dark"}]})"));
  browser.Resize(360, 700);
  browser.Settle();
  EXPECT_NE(background(), light);
  EXPECT_GT(Ink(1), 200);
  EXPECT_LE(browser.Eval("document.documentElement.scrollWidth"), 360);
  browser.Click("#theme");
  EXPECT_EQ(background(), light);
}

TEST_F(Page, MarkupStaysText) {
  const std::string name = "<b id=x>&amp;{data}", text = "</script><!--<script><b id=x>";
  folder_.Write(name + "/log.txt", fmt::format("Device: {0}\n{0}\nerror: {0}\n", text));
  folder_.Write(name + "/config.yml", fmt::format("'{0}': '{0}'\n", text));
  folder_.Write(name + "/samples.txt", text);
  folder_.Write(name + "/metrics.jsonl", fmt::format(R"({{"{}": 1, "step": 0}})"
                                                     "\n"
                                                     R"({{"{}": 2, "step": 1}})",
                                                     text, text));
  for (const int count : {1, 2}) {
    Browser& browser = Show(std::vector(count, folder_ / name));
    browser.Mouse("mouseMoved", ".plot");
    for (const char* place : {"h1", ".tip"}) EXPECT_THAT(browser.Text(place), HasSubstr(name)) << place;
    browser.Click("#config [type=checkbox]");
    browser.Mouse("mouseMoved", ".log");
    for (const char* place : {".note", ".chart h3", "#samples", "#config tbody th", "#config td", ".log"}) {
      EXPECT_THAT(browser.Text(place), HasSubstr(text)) << place;
    }
    EXPECT_EQ(browser.Eval("document.querySelectorAll('#x').length"), 0);
  }
}

TEST_F(Page, MovesBetweenCases) {
  for (const char* name : {"main/01 <i>&#.txt", "main/02.txt", "main/03.txt", "branch/01 <i>&#.txt"})
    folder_.Write(name, MadeUpRun().Text());
  folder_.Write("branch/02.txt", MadeUpRun{.slowness = [](int) { return 2; }}.Text());
  Browser& browser = Show({folder_ / "main", folder_ / "branch"});
  EXPECT_EQ(browser.Text(".badge:not(#live)"), "2 of 3 cases regressed|Nothing beyond the noise|4 worse|missing");
  browser.Click(".overview a");
  EXPECT_EQ(browser.Text("#cases a, #cases :checked"), "‹ All cases|01 <i>&#|02 ›");
  browser.Click("[rel=next]");
  EXPECT_EQ(browser.Text("#summary .badge"), "4 worse");
  browser.Call("Input.dispatchKeyEvent", {{"type", "keyDown"}, {"key", "ArrowRight"}});
  browser.AwaitText("#summary td", "missing");
  EXPECT_EQ(browser.Text("#cases a"), "‹ 02");
}

TEST_F(Page, ShowsTheReferenceLogsInFull) {
  SKIP_WITHOUT(ReferencePage());
  const std::vector<Path> logs = ReferenceLogs(folder_);
  Browser& browser = Show(logs);
  EXPECT_THAT(browser.Text(".figures tr"), HasSubstr("Avg s/step1.6332.636+1.003"));
  EXPECT_THAT(browser.Text(".facts p"), AllOf(HasSubstr("JAX: 0.9.2 → 0.8.1"), HasSubstr("Device: TPU v6 lite|")));
  browser.Mouse("mouseMoved", ".log");
  EXPECT_TRUE(browser.Text(".log") == ReadFile(logs[0], 1 << 20));
  browser.Click("#logs button:last-child");
  browser.Click("#logs [type=search]");
  browser.Call("Input.insertText", {{"text", "exit_code"}});
  EXPECT_EQ(browser.Text(".log"), "EXIT_CODE=0\n");
}

TEST_F(Page, OfAMillionStepsIsSmallAndHidesNoSpike) {
  std::string log;
  for (int step = 0; step < 1'000'000; ++step) {
    log.append("completed step: ").append(std::to_string(step));
    log += step == 999'990 ? ", seconds: 77, loss: 9\n"
           : step == 5     ? ", seconds: 1, loss: nan\n"
                           : ", seconds: 1, loss: 2\n";
  }
  Browser& browser = Show({folder_.Write("long.log", log)});
  EXPECT_LT(Inspect(folder_ / "page.html").size, 12 << 20);
  browser.Mouse("mouseMoved", "[data-tag='perf/step_time_seconds'] .plot", 0.999);
  EXPECT_THAT(browser.Text(".tip:not([hidden])"), HasSubstr("–999,999 (1 to 77)"));
  browser.Eval("shown.view.zoomTo(999990, 999995)");
  browser.Mouse("mouseMoved", kLossPlot, 0.001);
  EXPECT_EQ(browser.Text(kLossTip), "step 999,990long9");
  browser.Mouse("mouseMoved", ".log");
  EXPECT_THAT(browser.Text(".log .warn"), HasSubstr("lines are left out"));
}

TEST_F(Page, FollowsALiveRunAndKeepsTheZoom) {
  Browser& browser = *browser_;
  std::optional<Watcher> watcher(std::in_place, std::vector{folder_ / "live"}, Tolerance(), 0);
  browser.Open(watcher->url());
  browser.AwaitText("main", "Waiting for a run");
  folder_.Write("live/metrics.jsonl", MadeUpRun{.steps = 50}.Text());
  browser.AwaitText("#summary", "50 steps");
  browser.Eval("shown.view.zoomTo(10, 20)");
  folder_.Write("live/metrics.jsonl", MadeUpRun{.steps = 70}.Text());
  browser.AwaitText("#summary", "70 steps");
  browser.Mouse("mouseMoved", kLossPlot, 0.999);
  EXPECT_THAT(browser.Text(kLossTip), testing::StartsWith("step 20"));
  watcher.reset();
  browser.AwaitText("#live", "not connected");
  EXPECT_THAT(browser.Text("#summary"), AllOf(HasSubstr("70 steps"), Not(HasSubstr("Waiting"))));
}

}  // namespace
}  // namespace weft::view
