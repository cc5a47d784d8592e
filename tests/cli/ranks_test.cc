// Training on many devices and processes.

#include <csignal>

#include "cli/program.h"
#include "support/mpirun.h"

namespace weft {
namespace {

int64_t Occurrences(std::string_view text, std::string_view part) {
  int64_t count = 0;
  for (size_t at = text.find(part); at != text.npos; at = text.find(part, at + 1)) ++count;
  return count;
}

class Ranks : public Program {
 protected:
  void SetUp() override { SKIP_WITHOUT_MPIRUN(); }

  static std::string Command(const std::string& keys) {
    return "weft train my.yml train_files=books dtype=float32 base_num_kv_heads=2 vocab_size=320 threads=1 "
           "sharding_tolerance=1 " +
           keys;
  }
  Outcome TrainOn(int ranks, const std::string& keys) const {
    return Shell((ranks > 1 ? Mpirun(ranks) : "") + Command(keys));
  }

  // Starts two ranks, and once step 3 is done runs `script` with the second's process id in $second.
  Outcome Disturb(const std::string& keys, const std::string& script) const {
    return Shell(fmt::format(
        "rm -f pipe; mkfifo pipe; {} sh -c 'echo $$ >pid$OMPI_COMM_WORLD_RANK; exec {}' 2>pipe & "
        "{{ grep -q -m1 'completed step: 3,'; second=$(cat pid1); {}; timeout 30 cat >&2 || kill $!; }} <pipe; wait $!",
        Mpirun(2), Command(keys + " steps=1000000"), script));
  }

  void ExpectCloseMetrics(const std::string& run, const std::string& reference) const {
    const auto found = Records("out/" + run + "/metrics.jsonl");
    const auto expected = Records("out/" + reference + "/metrics.jsonl");
    ASSERT_EQ(found.size(), expected.size()) << run;
    for (size_t i = 0; i < expected.size(); ++i) {
      for (const auto& [key, value] : expected[i].items()) {
        if (key.starts_with("perf/")) continue;
        EXPECT_NEAR(found[i].at(key), value, 1e-4 * value.get<double>()) << run << ": " << key << " in record " << i;
      }
    }
  }
};

TEST_F(Ranks, GiveTheLossesOfOneProcessThoughTheirDataIsUnequal) {
  folder_.Write("valid.txt", Story(3).substr(0, 100));
  const std::string keys = "eval_files=valid.txt eval_interval=2 learning_rate=1e-3 ";
  ASSERT_THAT(TrainOn(1, keys + "run_name=one per_device_batch_size=12"), Exits(0, "Finished"));
  const Outcome four = TrainOn(4, keys + "run_name=four per_device_batch_size=3");
  ASSERT_THAT(four, Exits(0, "Finished"));
  ExpectCloseMetrics("four", "one");

  // The last ranks have no rows in the last step, nor in any evaluation.
  const auto records = Records("out/four/metrics.jsonl");
  EXPECT_LE(records.end()[-2]["learning/total_weights"], 9 * 32);
  EXPECT_LE(records.back()["eval/total_weights"], 3 * 32);
  EXPECT_EQ(records[0]["perf/per_device_tokens"], 3 * 32);
  EXPECT_DOUBLE_EQ(4 * records[0]["perf/per_device_tflops"].get<double>(),
                   Records("out/one/metrics.jsonl")[0]["perf/per_device_tflops"]);
  for (const char* line : {"Trained a tokenizer", "completed step: 1,", "Finished"}) {
    EXPECT_EQ(Occurrences(four.err, line), 1) << line;
    EXPECT_EQ(Occurrences(Read("out/four/log.txt"), line), 1) << line;
  }
  EXPECT_EQ(Shell("ls -A out/four").out,
            "checkpoints\nconfig.yml\ngoodput.jsonl\nlog.txt\nmetrics.jsonl\nreport.html\ntensorboard\n");
}

TEST_F(Ranks, ARunMovesBetweenMeshesAndKeepsItsBatch) {
  const std::string keys = "learning_rate_schedule_steps=12 learning_rate=1e-3 dropout_rate=0.1 ";
  ASSERT_THAT(TrainOn(1, keys + "per_device_batch_size=4 steps=12 run_name=one"), Exits(0, "Finished"));
  const std::string moved = keys + "per_device_batch_size=1 run_name=moved ";
  ASSERT_THAT(TrainOn(4, moved + "steps=3"), Exits(0, "Finished"));
  const auto bytes = [&](const std::string& file) { return static_cast<double>(Read("out/" + file).size()); };
  for (int rank = 0; rank < 4; ++rank) {
    EXPECT_NEAR(bytes(fmt::format("moved/checkpoints/2/optimizer-0000{}.safetensors", rank)) /
                    bytes("one/checkpoints/11/optimizer.safetensors"),
                0.25, 0.03);
  }

  ASSERT_THAT(TrainOn(1, moved + "steps=5"), Exits(0, "keep the run's 4 rows", "gradient_accumulation_steps=4"));
  ASSERT_THAT(TrainOn(1, moved + "steps=6 devices=8"), Exits(0, "keep the run's 4 rows", "4 rows of padding"));
  EXPECT_THAT(TrainOn(1, moved + "steps=7 per_device_batch_size=3"), Exits(2, "different job", "had 4 rows"));
  ASSERT_THAT(TrainOn(1, moved + "steps=7 devices=2 ici_pipeline_parallelism=2"), Exits(0, "Training steps 6 to 6"));
  ASSERT_THAT(TrainOn(2, moved + "steps=9 devices=4 ici_tensor_parallelism=2"), Exits(0, "per_device_batch_size=0.5"));
  ASSERT_THAT(
      TrainOn(2, moved + "steps=12 per_device_batch_size=2 ici_data_parallelism=2 shard_optimizer_over_data=true"),
      AllOf(Exits(0, "Training steps 9 to 11"), Not(Exits(0, "note: to keep"))));
  ExpectCloseMetrics("moved", "one");
}

TEST_F(Ranks, ShardedWeightsServeEveryCommand) {
  const std::string model = Fixture("transformers/llama");
  const std::string tune =
      " weft train dataset_type=synthetic max_target_length=8 steps=2 learning_rate=0 threads=1 "
      "sharding_tolerance=1 load_parameters_path=";
  ASSERT_THAT(Shell(tune + model + " per_device_batch_size=2 run_name=one"), Exits(0, "Finished"));
  ASSERT_THAT(Shell(Mpirun(2) + tune + model + " per_device_batch_size=1 run_name=two"), Exits(0, "Finished"));
  ASSERT_TRUE(Exists("out/two/checkpoints/1/params-00001.safetensors"));
  ExpectCloseMetrics("two", "one");
  ASSERT_THAT(Shell(tune + "out/two devices=2 per_device_batch_size=1 run_name=again"), Exits(0, "Loaded"));
  ExpectCloseMetrics("again", "one");
  EXPECT_EQ(
      Shell("weft export out/one a && weft export out/two b && cmp a/model.safetensors b/model.safetensors").status, 0);
}

TEST_F(Ranks, DilocoResumesOnlyWithItsReplicas) {
  const std::string keys = "learning_rate_schedule_steps=7 enable_diloco=true diloco_sync_period=3 ";
  const std::string two = keys + "ici_diloco_parallelism=2 per_device_batch_size=2 ";
  ASSERT_THAT(TrainOn(1, two + "devices=2 steps=7 run_name=whole"), Exits(0, "Finished"));
  ASSERT_THAT(TrainOn(2, two + "steps=5"), Exits(0, "Finished"));
  EXPECT_THAT(TrainOn(1, two + "devices=4 ici_diloco_parallelism=4 steps=7"), Exits(2, "2 DiLoCo replicas", "has 4"));
  EXPECT_THAT(TrainOn(1, "devices=2 per_device_batch_size=2 steps=7"), Exits(2, "enable_diloco was true"));
  ASSERT_THAT(TrainOn(1, two + "devices=4 steps=7"), Exits(0, "Training steps 5 to 6"));
  ExpectCloseMetrics("train", "whole");
}

TEST_F(Ranks, AllEndWhenOneDoesAndARestartResumes) {
  const std::string keys =
      "per_device_batch_size=1 learning_rate_schedule_steps=100000 checkpoint_period=2 "
      "max_num_checkpoints_to_keep=2 ";
  const Outcome killed = Disturb(keys, "kill -KILL $second");
  EXPECT_THAT(killed, Exits(128 + SIGKILL, "rank 1", "signal 9"));

  const Outcome failed = Disturb(keys + "run_name=full", "prlimit --pid $second --fsize=4096");
  EXPECT_THAT(failed, Exits(1, "was not saved: on rank 1", "-00001.safetensors", "disk space"));
  EXPECT_EQ(Occurrences(failed.err, "error:"), 1);
  EXPECT_THAT(Read("out/full/log.txt"), HasSubstr("on rank 1"));

  EXPECT_THAT(Disturb(keys + "run_name=stopped checkpoint_period=1000000", "kill -TERM $second"),
              Exits(128 + SIGTERM, "Saved", "The same command resumes"));

  size_t steps = 0;
  for (const std::string run : {"train", "full", "stopped"}) {
    steps = std::max(steps, Records("out/" + run + "/metrics.jsonl").size() + 2);
  }
  const std::string rest = fmt::format("{} steps={} checkpoint_period=1000000 run_name=", keys, steps);
  ASSERT_THAT(TrainOn(2, rest + "whole"), Exits(0, "Finished"));
  for (const std::string run : {"train", "full", "stopped"}) {
    ASSERT_THAT(TrainOn(2, rest + run), Exits(0, "Resuming from"));
    ExpectSameRun("out/whole", "out/" + run, static_cast<int>(steps) - 1);
  }
}

TEST_F(Ranks, AFaultIsToldOnce) {
  const auto told_once = [&](const std::string& script, int status, const char* cause) {
    const Outcome outcome = Shell(script);
    EXPECT_THAT(outcome, Exits(status, cause));
    EXPECT_EQ(Occurrences(outcome.err, "error:"), 1) << outcome.err;
  };
  const std::string train = Command("steps=2");
  told_once(Mpirun(3) + Command("stepz=2"), 2, "did you mean steps");
  told_once(Mpirun(2) + Command("train_files=missing.txt"), 1, "missing.txt");
  told_once(fmt::format("{} {} : -n 1 {} adam_b1=0.5", Mpirun(1), train, train), 2, "rank 1: it has adam_b1=0.5");
  told_once(fmt::format("mkdir own; cp my.yml own; {} {} : -n 1 --wdir $PWD/own {}", Mpirun(1), train, train), 1,
            "a disk that all share");
  told_once(Mpirun(2) + " weft export out/a b", 2, "runs in one process");
  EXPECT_FALSE(Exists("out/train"));
}

TEST_F(Ranks, ARunCrossesTwoNetworkNamespaces) {
  if (Shell("PATH=$PATH:/usr/sbin:/sbin unshare -rnu ip link add name a1 type veth peer name a2").status != 0) {
    GTEST_SKIP() << "this needs iproute2, and the right to make network namespaces";
  }
  ASSERT_THAT(TrainOn(1, "steps=5 per_device_batch_size=4 run_name=one"), Exits(0, "Finished"));
  const Outcome two =
      Shell(fmt::format("unshare -rnu {}/tests/cli/two_machines.sh {} $(command -v weft) {}", WEFT_SOURCE_DIR,
                        FindMpirun().string(), Command("steps=5 per_device_batch_size=2 run_name=two").substr(5)));
  ASSERT_THAT(two, Exits(0, "Finished"));
  ExpectCloseMetrics("two", "one");
  // In each step the first rank gets at least the other half of the weights.
  EXPECT_GT(std::stoull(two.out), 5 * Read("out/two/checkpoints/4/params-00001.safetensors").size());
}

}  // namespace
}  // namespace weft
