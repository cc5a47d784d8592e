#include "cli/program.h"
#include "support/events.h"
#include "support/mpirun.h"
#include "weft/report/page_server.h"

namespace weft {
namespace {

class Monitoring : public Program {
 protected:
  void ExpectEventsAreTheMetrics(const Path& events, const Path& run) const {
    std::map<std::string, Points> expected;
    for (const nlohmann::json& record : Records(run / "metrics.jsonl")) {
      for (const auto& [tag, value] : record.items()) {
        if (tag.find('/') != tag.npos) expected[tag].emplace_back(record["step"], value);
      }
    }
    auto found = ReadScalars(folder_ / events);
    for (const auto& [tag, points] : expected) EXPECT_EQ(found[tag], points) << tag;
    EXPECT_EQ(found["perf/step_time_seconds"].size(), expected.at("learning/loss").size());
  }

  // How often each process has each name.
  std::map<int, std::map<std::string, int>> CountEvents(const Path& trace) const {
    std::map<int, std::map<std::string, int>> counts;
    const nlohmann::json file = nlohmann::json::parse(Read(trace));
    for (const nlohmann::json& event : file.at("traceEvents")) {
      ++counts[event["pid"]][event["ph"] == "M" ? event["args"]["name"] : event["name"]];
      EXPECT_GE(event.value("ts", 0.0), 0) << event;
    }
    return counts;
  }

  static std::unique_ptr<PageServer> TakeAnyPort() {
    return std::make_unique<PageServer>("127.0.0.1", 0, "", [](const auto&) { return PageServer::Page(); });
  }

  // Starts `command`, and once it has logged `ready` asks it for /metrics and ends it. A silent client stays meanwhile.
  Outcome Scrape(const std::string& command, const std::string& ready) const {
    folder_.Write("scrape.sh", fmt::format(R"(
      {0} prometheus_port={2} 2>log &
      until grep -qs '{1}' log; do kill -0 $! || exit 9; sleep 0.05; done
      exec 4<>/dev/tcp/127.0.0.1/{2} 3<>/dev/tcp/127.0.0.1/{2}
      printf 'GET /metrics HTTP/1.1\r\n\r\n' >&3
      cat <&3
      kill -TERM $!
      wait $!)",
                                           command, ready, TakeAnyPort()->port()));
    return Shell("bash scrape.sh");
  }
};

TEST_F(Monitoring, EventsAreTheMetricsAfterAResumeFromAnOlderStep) {
  const std::string keys = "eval_files=valid.txt eval_interval=2 checkpoint_period=3 record_internal_nn_metrics=1 ";
  ASSERT_THAT(Train(keys + "steps=6"), Exits(0));
  RemoveAll(folder_ / "out/train/checkpoints/5");
  const Outcome resumed = Train(keys + "steps=8");
  ASSERT_THAT(resumed, Exits(0, "Training steps 4 to 7"));
  EXPECT_THAT(resumed.err, Not(HasSubstr("activ_")));
  EXPECT_TRUE(Records("out/train/metrics.jsonl").at(0).contains("activ_stdev/layer_001"));
  ExpectEventsAreTheMetrics("out/train/tensorboard/train", "out/train");
}

TEST_F(Monitoring, EventsGoWhereTheKeysSay) {
  ASSERT_THAT(Train("steps=2 run_name=a tensorboard_dir=boards"), Exits(0));
  ExpectEventsAreTheMetrics("boards/a", "out/a");
  ASSERT_THAT(Train("steps=2 run_name=b enable_tensorboard=false"), Exits(0));
  EXPECT_FALSE(Exists("out/a/tensorboard") || Exists("out/b/tensorboard"));
  EXPECT_THAT(Train("steps=2 tensorboard_dir=valid.txt"), Exits(1, "valid.txt", "Set another tensorboard_dir"));
}

TEST_F(Monitoring, PrometheusReadsARunAndThenItsServer) {
  const Outcome run = Scrape("weft train my.yml train_files=books run_name=a steps=1000000", "completed step: 2,");
  EXPECT_EQ(run.status, 143) << Read("log");
  EXPECT_THAT(run.out, AllOf(HasSubstr("text/plain; version=0.0.4"), HasSubstr("\nweft_learning_loss{run_name=\"a\"} "),
                             HasSubstr("\nweft_steps_planned{run_name=\"a\"} 1000000\n")));
  const Outcome server = Scrape("weft serve out/a port=0", "^Serving");
  EXPECT_EQ(server.status, 0) << Read("log");
  EXPECT_THAT(server.out, HasSubstr("\nweft_generated_tokens_total 0\n"));
}

TEST_F(Monitoring, APortInUseIsRefusedBeforeTheFirstStep) {
  const auto other = TakeAnyPort();
  const Outcome outcome = Train(fmt::format("steps=2 prometheus_port={}", other->port()));
  EXPECT_THAT(outcome, Exits(1, "Address already in use", "prometheus_port=NUMBER"));
  EXPECT_THAT(outcome.err, Not(HasSubstr("completed step")));
}

TEST_F(Monitoring, TracesFollowTheProfilersKeys) {
  const std::string keys = "profiler=xplane profiler_steps=2 skip_first_n_steps_for_profiler=2 ";
  ASSERT_THAT(Train(keys + "steps=7 profile_periodically_period=4 gradient_accumulation_steps=3"), Exits(0));
  auto events = CountEvents("out/train/tensorboard/train/steps_2-3.trace.json").at(1);
  EXPECT_EQ(events["train_step"], 2);
  EXPECT_EQ(events["micro-batch 2"], 2);
  for (const char* name : {"decoder/layers 0", "decoder/layers 1", "gradient of decoder/layers 1"})
    EXPECT_EQ(events[name], 6) << name;
  EXPECT_GE(events["attention"], 12);
  EXPECT_GT(events["computing step 3"], 0);
  EXPECT_EQ(events["computing step 1"] + events["computing step 4"], 0);
  EXPECT_EQ(CountEvents("out/train/tensorboard/train/steps_6-6.trace.json").at(1)["train_step"], 1);

  ASSERT_THAT(Train(keys + "steps=12 gradient_accumulation_steps=3"), Exits(0, "steps_9-10.trace.json"));
  EXPECT_THAT(Train(keys + "run_name=short steps=2"), Exits(0, "warning: no step will be traced"));
}

TEST_F(Monitoring, ATraceHasEveryRanksDevicesAndCollectives) {
  SKIP_WITHOUT_MPIRUN();
  ASSERT_THAT(Shell(Mpirun(2) + "weft train my.yml train_files=books vocab_size=320 devices=2 threads=1 steps=2 "
                                "sharding_tolerance=1 profiler=xplane upload_all_profiler_results=true"),
              Exits(0));
  auto ranks = CountEvents("out/train/tensorboard/train/steps_1-1.trace.json");
  ASSERT_EQ(ranks.size(), 2);
  for (int device = 0; device < 4; ++device) {
    auto& events = ranks[device / 2 + 1];
    EXPECT_EQ(events[fmt::format("device {}", device)], 1);
    EXPECT_EQ(events["decoder/layers 1"], 2);
    EXPECT_GT(events["start all_gather"], 0);
    EXPECT_EQ(events["wait for all_gather"], events["start all_gather"]);
    // Each has a beginning and an end, and a rank has two devices.
    EXPECT_EQ(events[fmt::format("device {}: all_gather over fsdp", device)], events["start all_gather"]);
  }
}

}  // namespace
}  // namespace weft
