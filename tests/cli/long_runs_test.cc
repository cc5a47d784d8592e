// Restarts, the watchdog, goodput, and runs in an object store.

#include "cli/program.h"
#include "support/mpirun.h"
#include "support/s3.h"
#include "weft/report/last_line.h"

namespace weft {
namespace {

class LongRun : public Program {
 protected:
  static std::string Command(const std::string& keys) {
    return "weft train my.yml train_files=books dtype=float32 vocab_size=320 threads=1 sharding_tolerance=1 steps=1200 "
           "checkpoint_period=1000 async_checkpointing=false " +
           keys;
  }

  // Runs `script` once step 3 is done. The log goes through a pipe that holds less than all of it, so the run cannot
  // end before that.
  Outcome Disturb(const std::string& keys, const std::string& script) const {
    return Shell(fmt::format(
        "rm -f pipe; mkfifo pipe; {} 2>pipe & {{ grep -q -m1 'completed step: 3,'; {}; cat >&2; }} <pipe; wait $!",
        Command(keys), script));
  }

  // A launcher for hosts that are all this machine. One is gone while a file has its name.
  void WriteLauncher() const {
    folder_.Write("launch", fmt::format("for host in $(echo $2 | tr , ' '); do test -e ${{host%:*}} && exit 1; done\n"
                                        "ranks=$4; shift 4; exec {}$ranks \"$@\"\n",
                                        Mpirun(0).substr(0, Mpirun(0).size() - 2)));
  }

  nlohmann::json Goodput(const Path& run) const {
    return nlohmann::json::parse(LastWholeLine(folder_ / run / "goodput.jsonl"));
  }
};

TEST_F(LongRun, RestartsAfterAKillAndCountsWhatThatCost) {
  ASSERT_THAT(Shell(Command("run_name=a per_device_batch_size=1")), Exits(0, "Goodput: ", "repeated steps 0.0s"));
  EXPECT_EQ(Goodput("out/a")["seconds"]["repeated_steps"], 0);
  EXPECT_THAT(
      Disturb("run_name=b per_device_batch_size=1 elastic_enabled=true", "kill -9 $(cat /proc/$!/task/$!/children)"),
      Exits(0, "ended with status 137. Restart 1 of at most 10", "Resuming", "over 2 starts"));
  ExpectSameRun("out/a", "out/b", 1199);
  const nlohmann::json goodput = Goodput("out/b");
  double total = 0;
  for (const auto& [phase, seconds] : goodput["seconds"].items()) {
    EXPECT_EQ(seconds > 0, phase != "evaluation") << phase;
    total += seconds.get<double>();
  }
  EXPECT_NEAR(goodput["goodput"], goodput["seconds"]["training"].get<double>() / total, 1e-9);
}

TEST_F(LongRun, PassesASignalOnAndDoesNotRestart) {
  const Outcome outcome = Disturb("per_device_batch_size=1 elastic_enabled=true steps=100000", "kill -TERM $!");
  EXPECT_THAT(outcome, Exits(143, "Interrupted after"));
  EXPECT_THAT(outcome.err, Not(HasSubstr("Restart")));
}

TEST_F(LongRun, GivesUpOnAFaultThatRepeats) {
  EXPECT_THAT(Shell(Command("elastic_enabled=true run_name=a learning_rate=1e30")),
              Exits(1, "failed twice after step"));
  EXPECT_THAT(Shell(Command("elastic_enabled=true elastic_max_retries=0 train_files=absent")),
              Exits(1, "absent", "elastic_max_retries=0"));
  EXPECT_THAT(Shell(Command("elastic_enabled=true run_name=a base_emb_dim=64")), Exits(2, "different job"));
  EXPECT_THAT(Shell(Command("elastic_enabled=true elastic_hosts=a:x")), Exits(2, "NAME:RANKS"));
}

TEST_F(LongRun, GoesOnWithTheHostsThatAreLeft) {
  SKIP_WITHOUT_MPIRUN();
  WriteLauncher();
  ASSERT_THAT(Shell(Command("run_name=a per_device_batch_size=2 learning_rate=1e-4")), Exits(0));
  const std::string keys =
      "run_name=b per_device_batch_size=1 learning_rate=1e-4 elastic_enabled=true 'elastic_hosts=[left,right]' "
      "elastic_launcher='sh launch' ";
  EXPECT_THAT(Disturb(keys + "elastic_min_slice_count=1",
                      "touch right; m=$(cat /proc/$!/task/$!/children | tr -d ' '); "
                      "kill -9 $(cat /proc/$m/task/*/children | cut -d' ' -f2)"),
              Exits(0, "No answer from right. Going on without", "2 rows a step on 1 device", "Finished"));
  const auto unbroken = Records("out/a/metrics.jsonl"), found = Records("out/b/metrics.jsonl");
  ASSERT_EQ(found.size(), unbroken.size());
  for (size_t i = 0; i < found.size(); ++i) EXPECT_NEAR(found[i]["learning/loss"], unbroken[i]["learning/loss"], 1e-3);

  EXPECT_THAT(Shell(Command(keys + "elastic_timeout_seconds=0")), Exits(1, "only 1 of elastic_hosts answered"));
  EXPECT_THAT(Shell(Mpirun(2) + Command(keys)), Exits(2, "starts the ranks itself"));
}

// Rank 0 hangs on a metrics_file that is a pipe which nobody empties.
TEST_F(LongRun, SaysWhereEachRankHangs) {
  SKIP_WITHOUT_MPIRUN();
  const std::string keys =
      "per_device_batch_size=1 metrics_file=full stack_trace_interval_seconds=3 abort_on_hang=true";
  const Outcome outcome = Shell("mkfifo full; exec 3<>full; " + Mpirun(2) + Command(keys));
  EXPECT_THAT(outcome, Exits(1, "no progress for 3 seconds"));
  EXPECT_THAT(outcome.err, testing::ContainsRegex("rank 0 on [^:]*: writing the metrics of step [0-9]+\n"
                                                  "  rank 1 on [^:]*: [a-z ]* step [0-9]+, waiting for another rank"));
}

TEST_F(LongRun, LivesInAStore) {
  SKIP_WITHOUT_S3();
  const S3Server server;
  for (const char* book : {"books/a.txt", "books/b.txt"}) CopyFile(folder_ / book, S3Server::Url(book));
  ASSERT_THAT(Shell(Command("run_name=a per_device_batch_size=1")), Exits(0));
  const std::string keys =
      "run_name=a per_device_batch_size=1 base_output_directory=s3://bucket/runs 'train_files=s3://bucket/books/*.txt'";
  EXPECT_THAT(Disturb(keys, fmt::format("{} 2>second; kill -9 $!", Command(keys))), Exits(137));
  EXPECT_THAT(Read("second"), HasSubstr("another weft is training in s3://bucket/runs/a"));
  const Outcome resumed = Shell(Command(keys));
  ASSERT_THAT(resumed, Exits(0, "Resuming", "Finished"));
  EXPECT_THAT(resumed.err, Not(HasSubstr("Waiting")));
  EXPECT_FALSE(Inspect(S3Server::Url("runs/a/.lock")).exists());
  EXPECT_THAT(ReadFile(S3Server::Url("runs/a/log.txt"), 1 << 20), HasSubstr("Goodput"));

  MakeFolder(folder_ / "copy/checkpoints/1199");
  CopyFile(S3Server::Url("runs/a/metrics.jsonl"), folder_ / "copy/metrics.jsonl");
  for (const FileInfo& file : ListFolder(S3Server::Url("runs/a/checkpoints/1199"))) {
    CopyFile(file.path, folder_ / "copy/checkpoints/1199" / file.path.filename());
  }
  ExpectSameRun("out/a", "copy", 1199);
  const Outcome decoded = Shell("weft decode s3://bucket/runs/a max_new_tokens=8");
  EXPECT_THAT(decoded, Exits(0));
  EXPECT_EQ(decoded.out, Shell("weft decode out/a max_new_tokens=8").out);
}

}  // namespace
}  // namespace weft
