#include <cmath>

#include "view/runs.h"
#include "weft/view/log_excerpt.h"
#include "weft/view/settings.h"

namespace weft::view {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

std::string StepLine(int step, double loss) {
  return fmt::format("completed step: {}, seconds: 0.500, TFLOP/s/device: 2.000, loss: {:.3f}\n", step, loss);
}

History ReadTextOf(std::string_view text) {
  const TempFolder folder;
  return Read(folder.Write("run.log", text));
}

Series Losses(std::string_view text) { return ReadTextOf(text).curves[std::string(kLoss)]; }

TEST(History, MaxTextsLogAndMetricsFileOfOneRunAgree) {
  const History log = Read(Fixture("maxtext_run/train.log")), metrics = Read(Fixture("maxtext_run/metrics.txt"));
  EXPECT_EQ(log[kLoss].size(), 6);
  EXPECT_EQ(log["eval/avg_loss"].size(), 2);
  for (const std::string_view tag : {kLoss, kSeconds, kTokens, kTflops, std::string_view("eval/avg_loss")}) {
    const Series differences = Subtract(log[tag], metrics[tag]);
    EXPECT_EQ(differences.size(), tag.starts_with("eval") ? 1 : 3) << tag;
    for (const Point& point : differences) EXPECT_NEAR(point.value, 0, 0.00051) << tag << point.step;
  }
  EXPECT_TRUE(log.facts.contains("JAX"));
  EXPECT_EQ(log.config.at("learning_rate").value, "0.01");
  EXPECT_THAT(metrics.notes, ElementsAre(HasSubstr("so this begins at step 3")));

  const TempFolder folder;
  CopyFile(Fixture("maxtext_run/train.log"), folder / "log.txt");
  CopyFile(Fixture("maxtext_run/metrics.txt"), folder / "metrics.jsonl");
  const History both = Read(folder.path());
  ASSERT_EQ(both[kLoss].size(), 6);
  EXPECT_EQ(both[kLoss][2], (Point{2, 2.639}));
  EXPECT_EQ(both[kLoss][3], metrics[kLoss][0]);
  EXPECT_TRUE(both.notes.empty());
}

TEST(History, UntidyLogsReadLikeCleanOnes) {
  const std::string first = StepLine(0, 4), second = StepLine(1, 3.5);
  const std::string bare = second.substr(0, second.size() - 1);
  std::string wide = "\xff\xfe";
  for (const char letter : first + second) wide += {letter, '\0'};
  for (const std::string& text :
       {"\xef\xbb\xbf" + first + "\n\n" + bare + "\r\n", first + bare, second + first, first + second + first + second,
        "[pod/0] I0420 06:15 x.py:1] " + first + "\033[32m" + bare + "\033[0m\n", "caf\xe9\n" + first + second, wide,
        first + second + StepLine(2, 3.25).substr(0, bare.size() - 2)}) {
    EXPECT_THAT(Losses(text), ElementsAre(Point{0, 4}, Point{1, 3.5})) << text;
  }
}

TEST(History, AResumedLogDropsTheStepsThatWereLost) {
  const std::string start = "number parameters: 0.001 billion (1234567)\n";
  const History run = ReadTextOf(start + StepLine(0, 4) + StepLine(1, 3) + StepLine(2, 2) + "error: killed\n" + start +
                                 StepLine(1, 2.5));
  EXPECT_THAT(run[kLoss], ElementsAre(Point{0, 4}, Point{1, 2.5}));
  EXPECT_EQ(run.end, History::End::kUnknown);
  EXPECT_EQ(run.parameters, 1234567);
  EXPECT_THAT(ReadTextOf(start + StepLine(0, 4) + start + StepLine(0, 5)).notes, ElementsAre(HasSubstr("starts over")));
}

TEST(History, ReadsTheFurtherMetricsOfALog) {
  const History run = ReadTextOf(
      "Evaluated 80 held-out prompts before training: reward=0.250, accuracy=12.5%\n"
      "completed step: 0, seconds: 1.000, reward: 0.500, length: 9.0, finished: 50%, loss: nan, rewards/margin: -1.5\n"
      "eval metrics after step: 4, loss=9.855, total_weights=75264.0\n");
  EXPECT_THAT(run["eval/accuracy"], ElementsAre(Point{-1, 0.125}));
  EXPECT_THAT(run["rl/finished"], ElementsAre(Point{0, 0.5}));
  EXPECT_THAT(run["rewards/margin"], ElementsAre(Point{0, -1.5}));
  EXPECT_THAT(run["eval/avg_loss"], ElementsAre(Point{4, 9.855}));
  EXPECT_TRUE(std::isnan(run[kLoss][0].value));
}

TEST(History, TakesTheMemoryOfTheTrainingStep) {
  const std::string lines =
      "[train] Total estimated memory size: 2.5 GB, x\n[eval] Total estimated memory size: 1.0 GB\n";
  EXPECT_EQ(ReadTextOf(lines + StepLine(0, 1)).step_gib, 2.5);
}

TEST(History, RecordsMayBeNotFiniteDamagedOrCutShort) {
  const History run = ReadTextOf(R"({"learning/loss": null, "step": 0}
{"learning\/loss": -Infinity, "step": 1.0, "nested": {"a/b": [1]}}

{"learning/loss": 7, "step": 2.0{"learning/loss": 1, "step": 3}
{"learning/loss": NaN, "step": 4}
{"step": 5, "learning/loss": 1.2)");
  EXPECT_THAT(run[kLoss], ElementsAre(testing::Field(&Point::value, testing::IsNan()), Point{1, -INFINITY},
                                      testing::Field(&Point::step, 4)));
  EXPECT_THAT(run.notes, ElementsAre(HasSubstr("run.log:4: this line is not a record")));
}

TEST(History, RefusesWhatItWouldMisread) {
  const auto refusal = [](const std::string& text) { return ErrorOf([&] { ReadTextOf(text); }); };
  EXPECT_THAT(refusal("Dear diary\n"), HasSubstr("run.log has no line of Weft or MaxText"));
  EXPECT_THAT(refusal("\x1f\x8b\x08 packed"), HasSubstr("is not text"));
  EXPECT_THAT(refusal(std::string(17 << 20, 'x')), HasSubstr("run.log:1: the line has more than 16 MiB"));
  EXPECT_THAT(refusal(R"({"a/b":1,"step":0,"format_version":2})"),
              AllOf(HasSubstr("run.log:1:"), HasSubstr("newer Weft")));
  EXPECT_THAT(refusal("{\"a/b\":1,\"step\":0,\"run_name\":\"a\"}\n{\"a/b\":1,\"step\":0,\"run_name\":\"b\"}\n"),
              HasSubstr(R"(run.log:2: the file has records of the runs "a" and "b")"));
}

TEST(History, HidesASecretThatMaxTextLogged) {
  const History run = ReadTextOf("Config param hf_access_token: hf_sesame\n" + StepLine(0, 1));
  EXPECT_THAT(run.log, AllOf(HasSubstr("hf_access_token: (hidden)"), Not(HasSubstr("sesame"))));
  EXPECT_TRUE(run.config.empty());
}

TEST(History, SamplesCoverTheRunFromItsFirstStepToItsLast) {
  const TempFolder folder;
  folder.Write("metrics.jsonl", MadeUpRun().Text());
  std::string lines;
  for (int step = 0; step < 1000; ++step)
    lines += fmt::format("{{\"completion\":\"c{0}\",\"reward\":1,\"step\":{0}}}\n", step);
  folder.Write("completions.jsonl", lines);
  folder.Write("samples.jsonl", R"({"prompt":"p","text":"t"})");
  const std::vector<Sample> samples = Read(folder.path()).samples;
  ASSERT_EQ(samples.size(), 13);
  EXPECT_EQ(samples[0].text + samples[11].text + samples[12].text, "c0c999t");
  for (int i = 1; i < 12; ++i) EXPECT_LT(*samples[i].step - *samples[i - 1].step, 200);
}

TEST(LogExcerpt, KeepsAllThatFitsAndElseTheEndsAndTheUnusual) {
  const auto excerpt = [](size_t bytes) {
    LogExcerpt log(bytes);
    for (int i = 100; i < 200; ++i) log.Add(std::to_string(i), /*routine=*/i != 150);
    return std::move(log).Finish();
  };
  EXPECT_EQ(excerpt(402).size(), 400);
  EXPECT_THAT(excerpt(240), AllOf(testing::StartsWith("100\n"), testing::EndsWith("199\n"),
                                  HasSubstr("119\n⋯ 30 lines are left out ⋯\n150\n⋯ 29 lines are left out ⋯\n180\n")));
}

TEST(Settings, AreComparedByMeaning) {
  const TempFolder folder;
  folder.Write("log.txt", StepLine(0, 1));
  folder.Write("config.yml",
               "decoder_block: llama2\ndtype: float32\nlearning_rate: 1e-2\nmlp_activations:\n- silu\n- linear\n"
               "enable_dropout: true\nper_device_batch_size: 2\nload_parameters_path: ''\nthreads: 2\n");
  const std::vector<History> runs{Read(Fixture("maxtext_run/train.log")), Read(folder.path())};
  std::map<KeyRow::Kind, std::vector<std::string>> keys;
  for (const KeyRow& row : CompareSettings(runs)) keys[row.kind].push_back(row.key);
  EXPECT_THAT(keys[KeyRow::Kind::kDiffers], ElementsAre("dtype"));
  EXPECT_THAT(keys[KeyRow::Kind::kPartial], ElementsAre("threads"));
  EXPECT_EQ(keys[KeyRow::Kind::kSame].size(), 6);
}

TEST(Settings, PythonsNoneIsWeftsDefault) {
  const std::vector<History> runs{ReadTextOf("Config param attn_logits_soft_cap: None\n"),
                                  ReadTextOf("Config param attn_logits_soft_cap: 0.0\n")};
  EXPECT_EQ(CompareSettings(runs)[0].kind, KeyRow::Kind::kSame);
}

TEST(Cases, AreFoundAndNamed) {
  const TempFolder folder;
  for (const char* name : {"main/a/metrics.jsonl", "main/b.log", "main/b.jsonl", "main/c/out.log", "branch/a/log.txt",
                           "branch/b.LOG", "other/z/metrics/metrics_step_000000_to_step_000009.txt"}) {
    folder.Write(name, "");
  }
  const auto found = [&](std::initializer_list<const char*> names) {
    std::vector<Path> paths;
    for (const char* name : names) paths.push_back(folder / name);
    std::string text;
    for (const Case& each : FindCases(paths)) {
      text += each.name + ":";
      for (const Source& run : each.runs) text += fmt::format(" {}({})", run.name, run.files.size());
      text += ";";
    }
    return text;
  };
  EXPECT_EQ(found({"main", "branch/"}), "a: main(1) branch(1);b: main(2) branch(1);c: main(1) branch(0);");
  EXPECT_EQ(found({"main"}), ": a(1) b(2) c(1);");
  EXPECT_EQ(found({"main/a/", "branch/a", "other/z"}), ": main/a(1) branch/a(1) z(1);");
  EXPECT_EQ(found({"main/b.log", "main/b.jsonl"}), ": b.log(1) b.jsonl(1);");
  EXPECT_EQ(found({"main/a", "main/a"}), ": a(1) a(1);");
  EXPECT_THAT(ErrorOf([&] { found({"main", "other"}); }), HasSubstr("no run of the same name"));
  EXPECT_THAT(ErrorOf([&] { found({"main", "mian"}); }), HasSubstr("mian does not exist"));
}

}  // namespace
}  // namespace weft::view
