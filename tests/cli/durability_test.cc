// What a run keeps when disks, stores and files fail it, and where it goes on from.

#include "cli/program.h"
#include "support/mpirun.h"
#include "support/s3.h"
#include "weft/checkpoint/checkpoint.h"
#include "weft/checkpoint/recover.h"

namespace weft {
namespace {

class Durability : public Program {
 protected:
  static std::string Command(const std::string& keys) {
    return "weft train my.yml train_files=books per_device_batch_size=2 vocab_size=320 threads=1 sharding_tolerance=1 "
           "learning_rate_schedule_steps=12 " +
           keys;
  }
  Outcome Run(const std::string& keys) const { return Shell(Command(keys)); }

  static void FlipLastByte(const Path& file) {
    std::string bytes = ReadFile(file, 1 << 26);
    bytes.back() ^= 1;
    WriteFile(file, bytes);
  }

  // A root user is then as bound by permissions as any other.
  static std::string Unprivileged() { return geteuid() == 0 ? "unshare -U " : ""; }
};

TEST_F(Durability, EveryWayToSaveWritesTheStateOfItsStep) {
  ASSERT_THAT(Run("steps=12 checkpoint_period=1 async_checkpointing=false run_name=waits"), Exits(0, "Finished"));
  ASSERT_THAT(Run("steps=12 checkpoint_period=1"), Exits(0, "Finished"));
  for (int step = 0; step < 12; ++step) ExpectSameRun("out/waits", "out/train", step);
  ASSERT_THAT(Run("steps=12 enable_continuous_checkpointing=true run_name=always"), Exits(0, "fill the disk"));
  for (const auto& [step, path] : Catalog(folder_ / "out/always/checkpoints").Published()) {
    ExpectSameRun("out/waits", "out/always", static_cast<int>(step));
  }
  ASSERT_THAT(Run("steps=3 enable_continuous_checkpointing=true async_checkpointing=false run_name=each"),
              Exits(0, "Finished"));
  EXPECT_EQ(Shell("ls out/each/checkpoints").out, "0\n1\n2\n");
}

TEST_F(Durability, RetentionKeepsTheNewestAndAPeriod) {
  const std::string keys = "checkpoint_period=1 max_num_checkpoints_to_keep=2 checkpoint_keep_period=3 ";
  ASSERT_THAT(Run(keys + "steps=6 checkpoint_todelete_subdir=old"), Exits(0, "Finished"));
  ASSERT_THAT(Run(keys + "steps=8 checkpoint_todelete_full_path=bin"), Exits(0, "Finished"));
  EXPECT_EQ(Shell("echo bin/*; cd out/train/checkpoints; echo * old/*").out, "bin/4 bin/5\n0 3 6 7 old old/1 old/2\n");
}

TEST_F(Durability, ADamagedCheckpointIsNamedKeptAndPassedOver) {
  ASSERT_THAT(Run("steps=12 run_name=whole"), Exits(0, "Finished"));
  ASSERT_THAT(Run("steps=12 checkpoint_period=4"), Exits(0, "Finished"));
  FlipLastByte(folder_ / "out/train/checkpoints/11/params.safetensors");
  for (const char* command : {"weft decode out/train", "weft export out/train model",
                              "weft train load_parameters_path=out/train train_files=books run_name=b"}) {
    EXPECT_THAT(Shell(command), Exits(1, "11/params.safetensors is damaged"));
  }
  FlipLastByte(folder_ / "out/train/checkpoints/8/tokenizer.json");
  EXPECT_THAT(Shell("weft decode out/train/checkpoints/8"), Exits(1, "8/tokenizer.json is damaged"));
  ASSERT_THAT(Run("steps=12"), Exits(0, "11/params.safetensors is damaged", "kept as out/train/checkpoints/8.damaged",
                                     "Training steps 5 to 11"));
  ExpectSameRun("out/whole", "out/train", 11);
  EXPECT_TRUE(Exists("out/train/checkpoints/11.damaged/params.safetensors"));

  ASSERT_EQ(Shell("truncate -s 100 out/whole/checkpoints/*/optimizer.safetensors").status, 0);
  EXPECT_THAT(Run("steps=12 run_name=whole"), Exits(1, "every checkpoint", "has 100 bytes"));
  EXPECT_EQ(Shell("ls out/whole/checkpoints").out, "0\n11\n");
}

TEST_F(Durability, AReadOnlyFolderOrAnUnreadableFileLosesNothing) {
  if (Shell(Unprivileged() + "true").status != 0) GTEST_SKIP() << "as root, this needs user namespaces";
  ASSERT_THAT(Run("steps=12 run_name=whole"), Exits(0, "Finished"));
  ASSERT_THAT(Run("steps=4"), Exits(0, "Finished"));
  const auto with = [&](const std::string& chmod) {
    return Shell(fmt::format("chmod {}; {}{}; status=$?; chmod -R u+rwx out; exit $status", chmod, Unprivileged(),
                             Command("steps=12 checkpoint_period=5 max_num_checkpoints_to_keep=1")));
  };
  EXPECT_THAT(with("-R a-w out/train"), Exits(1, "Permission denied"));
  EXPECT_THAT(with("a-w out/train/checkpoints"), Exits(1, "step 5 was not saved", "Permission denied", "/3 is whole"));
  EXPECT_THAT(with("a-r out/train/checkpoints/3/params.safetensors"), Exits(1, "Permission denied"));
  EXPECT_EQ(Shell("ls out/train/checkpoints").out, "0\n3\n");
  ASSERT_THAT(Run("steps=12"), Exits(0, "Training steps 4 to 11", "changed since", "steps was 4 and is now 12"));
  ExpectSameRun("out/whole", "out/train", 11);
}

TEST_F(Durability, AnotherRunsFullStateGoesOnWhereItWas) {
  ASSERT_THAT(Run("steps=12 checkpoint_period=5 run_name=a"), Exits(0, "Finished"));
  const std::string from = "load_full_state_path=out/a/checkpoints/5 ";
  ASSERT_THAT(Run(from + "steps=8"), Exits(0, "Training steps 6 to 7"));
  ASSERT_THAT(Run(from + "steps=12"), Exits(0, "Training steps 8 to 11"));
  EXPECT_EQ(Read("out/train/checkpoints/11/optimizer.safetensors"), Read("out/a/checkpoints/11/optimizer.safetensors"));
  EXPECT_EQ(Records("out/train/metrics.jsonl").size(), 6);

  const std::string other =
      from + "steps=8 learning_rate=1e-3 train_files=valid.txt per_device_batch_size=1 run_name=b";
  EXPECT_THAT(Run(other), Exits(0, "learning_rate was 0.01 and is now 0.001", "read from its beginning"));
  EXPECT_LE(Records("out/b/metrics.jsonl")[0]["learning/total_weights"], 32);
  EXPECT_THAT(Run(other), Exits(0, "already finished"));
  EXPECT_THAT(Run(from + "steps=8 opt_type=sgd run_name=c"), Exits(1, "optimizer.safetensors", "no place"));
  EXPECT_THAT(Run(from + "load_parameters_path=out/a run_name=c"), Exits(2, "not both"));
}

TEST_F(Durability, ARunThatReachedItsTargetStaysStopped) {
  const std::string keys = "steps=12 eval_files=valid.txt eval_interval=2 ";
  for (int start = 0; start < 2; ++start) {
    EXPECT_THAT(Run(keys + "target_eval_loss=100"), Exits(0, "reached target_eval_loss after 1 steps"));
  }
  EXPECT_THAT(Run(keys + "target_eval_loss=0.001"), Exits(0, "Finished 11 steps"));
}

TEST_F(Durability, AnEvaluationThatASignalCutShortIsMadeOnResuming) {
  const std::string keys = "steps=1 eval_files=valid.txt eval_interval=1 ";
  ASSERT_THAT(Run(keys + "run_name=whole"), Exits(0, "Finished"));
  // The metrics also go to a pipe, which is kept full. That holds the run between its step and its evaluation.
  ASSERT_THAT(
      Shell(fmt::format(
          "mkfifo log pipe; exec 3<>pipe; dd if=/dev/zero of=pipe bs=1 oflag=nonblock 2>/dev/null; {} 2>log & run=$!; "
          "{{ grep -q -m1 'completed step: 0,'; kill $run; head -c 8192 <&3 >/dev/null; cat >&2; }} <log; wait $run",
          Command(keys + "metrics_file=pipe"))),
      AllOf(Exits(143, "The same command resumes"), Not(Exits(143, "Completed eval"))));
  for (int start = 0; start < 2; ++start) {
    ASSERT_THAT(Run(keys), Exits(0, "Completed eval after train step 0"));
    ExpectSameRun("out/whole", "out/train", 0);
  }
}

TEST_F(Durability, ALocalCheckpointServesOnlyIfEveryRankHasIt) {
  SKIP_WITHOUT_MPIRUN();
  const auto run = [&](const std::string& keys) {
    return Shell(Mpirun(2) + Command("enable_emergency_checkpoint=true local_checkpoint_directory=local "
                                     "local_checkpoint_period=3 async_checkpointing=false "
                                     "save_checkpoint_on_completion=false " +
                                     keys));
  };
  ASSERT_THAT(run("steps=12 save_checkpoint_on_completion=true run_name=whole"), Exits(0, "Saved step 9 in local"));
  EXPECT_EQ(Shell("ls local").out, "");
  ASSERT_THAT(run("steps=5"), Exits(0, "Finished"));
  FlipLastByte(folder_ / Shell("printf %s local/*/*/rank-1/3/params-00001.safetensors").out);
  ASSERT_THAT(run("steps=8"), Exits(0, "is damaged", "not every rank has", "Training steps 1 to 7"));
  ASSERT_EQ(Shell("cp -r local stale").status, 0);
  ASSERT_THAT(run("steps=12 save_checkpoint_on_completion=true"), Exits(0, "rank-0/6", "Training steps 7 to 11"));
  ExpectSameRun("out/whole", "out/train", 11);

  ASSERT_EQ(Shell("rm -r out/train local; mv stale local").status, 0);
  EXPECT_THAT(run("steps=2"), Exits(0, "Training steps 0 to 1"));
  EXPECT_THAT(Run("enable_emergency_checkpoint=true"), Exits(2, "local_checkpoint_directory"));
}

TEST_F(Durability, AStoreHoldsARun) {
  SKIP_WITHOUT_S3();
  const S3Server server;
  const std::string keys = "base_output_directory=s3://bucket/out max_num_checkpoints_to_keep=2 checkpoint_period=5 ";
  const Path checkpoints = S3Server::Url("out/train/checkpoints");
  ASSERT_THAT(Run("steps=12 run_name=whole"), Exits(0, "Finished"));
  ASSERT_THAT(Run(keys + "steps=6"), Exits(0, "Saved s3://bucket/out/train/checkpoints/5"));

  // It leaves a step's files without their manifest, as a kill would.
  bool cut = false;
  const SaveOptions cut_short{.write_extras = [&](const Path&) { cut = true; },
                              .confirm = [&] { Require(!cut, "cut"); }};
  EXPECT_THROW(SaveCheckpoint(checkpoints, {.step = 7}, {{"w", Whole(Array(kF32, {9}))}}, {}, cut_short), Error);
  ASSERT_TRUE(Inspect(checkpoints / "7/params.safetensors").exists());
  EXPECT_EQ(Recover(checkpoints), checkpoints / "5");

  FlipLastByte(checkpoints / "5/optimizer.safetensors");
  ASSERT_THAT(Run(keys + "steps=12"), Exits(0, "checkpoints/5.damaged", "Training steps 1 to 11"));
  std::vector<Path> names;
  for (const FileInfo& entry : ListFolder(checkpoints)) names.push_back(entry.path.filename());
  EXPECT_THAT(names, testing::ElementsAre("10", "11", "5.damaged"));
  EXPECT_EQ(ReadFile(checkpoints / "11/params.safetensors", 1 << 24),
            Read("out/whole/checkpoints/11/params.safetensors"));
  CopyFile(S3Server::Url("out/train/metrics.jsonl"), folder_ / "metrics.jsonl");
  EXPECT_EQ(Records("metrics.jsonl"), Records("out/whole/metrics.jsonl"));

  const std::string text = Shell("weft decode out/whole max_new_tokens=5").out;
  EXPECT_EQ(Shell("weft decode s3://bucket/out/train max_new_tokens=5").out, text);
  EXPECT_THAT(Shell("weft export s3://bucket/out/train s3://bucket/model"), Exits(0, "Exported"));
  EXPECT_THAT(Shell("weft decode s3://bucket/model max_new_tokens=5"), Exits(0, "new tokens"));
}

// `make crash-test` runs it, as the server is slow to start again.
TEST_F(Durability, DISABLED_AStoreGoesAwayInASave) {
  SKIP_WITHOUT_S3();
  S3Server server;
  const std::string keys = "base_output_directory=s3://bucket/out ";
  const Path checkpoints = S3Server::Url("out/train/checkpoints");
  ASSERT_THAT(Run("steps=12 run_name=whole"), Exits(0, "Finished"));
  ASSERT_THAT(Run(keys + "steps=6"), Exits(0, "Finished"));

  const SaveOptions vanishing{.retention = {.newest = 1}, .write_extras = [&](const Path&) { server.Stop(); }};
  EXPECT_THAT(
      ErrorOf([&] { SaveCheckpoint(checkpoints, {.step = 7}, {{"w", Whole(Array(kF32, {9}))}}, {}, vanishing); }),
      AllOf(HasSubstr("step 7 was not saved"), HasSubstr("/5 is whole")));
  EXPECT_THAT(Run(keys + "steps=12"), Exits(1, "s3://bucket/out"));
  server.Start();
  ASSERT_THAT(Run(keys + "steps=12"), AllOf(Exits(0, "Training steps 6 to 11"), Not(Exits(0, "damaged"))));
  EXPECT_FALSE(Inspect(checkpoints / "7").exists());
  EXPECT_EQ(ReadFile(checkpoints / "11/params.safetensors", 1 << 24),
            Read("out/whole/checkpoints/11/params.safetensors"));
}

}  // namespace
}  // namespace weft
