// A run that is killed at any moment, and given the same command again, ends with the bits of one that never was.

#include <algorithm>
#include <csignal>
#include <iostream>
#include <thread>

#include "cli/program.h"
#include "support/mpirun.h"
#include "support/s3.h"
#include "weft/checkpoint/checkpoint.h"
#include "weft/checkpoint/recover.h"
#include "weft/report/progress.h"

namespace weft {
namespace {

constexpr int kSteps = 40;
constexpr std::array kWaysToSave{"", "enable_continuous_checkpointing=true", "async_checkpointing=false",
                                 "enable_emergency_checkpoint=true local_checkpoint_directory=local "
                                 "local_checkpoint_period=2 checkpoint_period=15"};

class Crash : public Program {
 protected:
  // Kills one run after another, each until it finishes, and compares it with an unbroken one.
  void Kill(int ranks, int kills, const Path& base) {
    ranks_ = ranks;
    Start("whole", "");
    const Stopwatch clock;
    AwaitOrEnd([&] { return Steps() > 0; });
    start_up_ = clock.seconds();
    ASSERT_EQ(run_->Wait(), 0) << Read("log");

    int runs = 0;
    for (; killed_ < kills; ++runs) {
      const Path output = base / std::to_string(runs);
      const int until = std::min(kills, killed_ + std::max(kills / 4, 4));  // So that each way to save gets its turn.
      ASSERT_NO_FATAL_FAILURE(Finish(output, kWaysToSave[runs % kWaysToSave.size()], until));
      Fetch(output / "train", folder_ / "found");
      ExpectSameRun("whole/train", "found", kSteps - 1);
      ASSERT_FALSE(HasFailure()) << "in run " << runs;
    }
    std::cout << fmt::format("{} rank{}, {}: {} kills of {} runs; {} before the first step, {} inside a save\n", ranks,
                             ranks == 1 ? "" : "s", IsUrl(base) ? "S3" : "disk", killed_, runs, starting_, saving_);
  }

  int killed_ = 0, starting_ = 0, saving_ = 0;

 private:
  void Finish(const Path& output, const char* keys, int kills) {
    const Path checkpoints = output / "train/checkpoints";
    for (int64_t newest = -1;;) {
      const Drafts before = FindDrafts(checkpoints);
      Start(output, keys);
      const bool struck = killed_ < kills && Strike([&] { return HasNew(before, FindDrafts(checkpoints)); });
      const int status = run_->Wait();
      ASSERT_THAT(Read("log"), AllOf(Not(HasSubstr("error:")), Not(HasSubstr("passed over"))));
      if (status == 0) return;
      ASSERT_TRUE(struck) << Read("log");
      ++killed_;
      starting_ += Steps() == 0 ? 1 : 0;
      saving_ += HasNew(before, FindDrafts(checkpoints)) ? 1 : 0;

      const std::map<int64_t, Path> published = Catalog(checkpoints).Published();
      for (const auto& [step, checkpoint] : published) ASSERT_NO_THROW(Verify(checkpoint));
      ASSERT_GE(published.empty() ? -1 : published.rbegin()->first, newest);
      if (!published.empty()) newest = published.rbegin()->first;
    }
  }

  void Start(const Path& output, const char* keys) {
    for (const char* name : {"pid0", "pid1", "log"}) folder_.Write(name, "");
    const std::string command = fmt::format(
        "cd '{}' && exec {} sh -c 'echo $$ >pid${{OMPI_COMM_WORLD_RANK:-0}}; exec \"$0\" \"$@\"' '{}' train my.yml "
        "train_files=books eval_files=valid.txt eval_interval=3 eval_steps=2 vocab_size=320 dropout_rate=0.1 threads=1 "
        "per_device_batch_size=2 sharding_tolerance=1 steps={} checkpoint_period=4 max_num_checkpoints_to_keep=2 "
        "base_output_directory='{}' {} >>log 2>&1",
        folder_.path().string(), ranks_ > 1 ? Mpirun(ranks_) + "--mca odls_base_sigkill_timeout 0" : "", WEFT_PROGRAM,
        kSteps, output.string(), keys);
    run_.emplace(std::vector<std::string>{"/bin/sh", "-c", command}, /*silent=*/true);
    AwaitOrEnd([&] { return Read("pid0").ends_with('\n') && (ranks_ == 1 || Read("pid1").ends_with('\n')); });
  }

  // In start-up, after some steps, or in a save; and one rank or both. False if the run ended first.
  bool Strike(const std::function<bool()>& is_saving) {
    const uint64_t moment = Draw(5);
    const auto steps = static_cast<int64_t>(Draw(12));
    const double seconds = (moment == 0 ? start_up_ : 0.003) * static_cast<double>(Draw(1000)) / 1000;
    const uint64_t victims = ranks_ == 1 ? 1 : 1 + Draw(3);
    if (moment > 0) AwaitOrEnd([&] { return Steps() > steps; });
    if (moment > 2) AwaitOrEnd(is_saving);
    std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
    if (run_->Poll()) return false;
    for (int rank = 0; rank < ranks_; ++rank) {
      if ((victims >> rank & 1) != 0) kill(std::stoi(Read(fmt::format("pid{}", rank))), SIGKILL);
    }
    return true;
  }

  void AwaitOrEnd(const std::function<bool()>& done) {
    while (!done() && !run_->Poll()) std::this_thread::sleep_for(std::chrono::microseconds(200));
  }

  uint64_t Draw(uint64_t count) { return Random(ranks_).Below(draws_++, count); }

  // Of this start.
  int64_t Steps() const {
    const std::string log = Read("log");
    int64_t count = 0;
    for (size_t at = 0; (at = log.find("completed step", at)) != log.npos; ++at) ++count;
    return count;
  }

  // What a save has only while it is under way, with the time of each.
  using Drafts = std::set<std::pair<Path, int64_t>>;
  Drafts FindDrafts(const Path& checkpoints) const {
    Drafts drafts;
    const std::function<void(const Path&)> search = [&](const Path& folder) {
      for (const FileInfo& entry : ListFolder(folder)) {
        const Path suffix = entry.path.extension();
        if (suffix == ".draft" || suffix == ".removed") {
          drafts.emplace(entry.path, entry.modified);
        } else if (entry.is_folder() && folder != checkpoints) {
          search(entry.path);
        }
      }
    };
    for (const Path& folder : {checkpoints, folder_ / "local"}) ErrorOf([&] { search(folder); });  // They may vanish.
    return drafts;
  }
  static bool HasNew(const Drafts& before, const Drafts& now) { return !std::ranges::includes(before, now); }

  static void Fetch(const Path& run, const Path& copy) {
    const Path last = Path("checkpoints") / std::to_string(kSteps - 1);
    RemoveAll(copy);
    MakeFolder(copy / last);
    CopyFile(run / "metrics.jsonl", copy / "metrics.jsonl");
    for (const FileInfo& file : ListFolder(run / last)) CopyFile(file.path, copy / last / file.path.filename());
  }

  int ranks_ = 1;
  uint64_t draws_ = 0;
  double start_up_ = 0;
  std::optional<Process> run_;
};

TEST_F(Crash, OneRank) { Kill(1, 24, folder_ / "out"); }

TEST_F(Crash, TwoRanks) {
  SKIP_WITHOUT_MPIRUN();
  Kill(2, 3, folder_ / "out");
}

// `make crash-test` runs the rest.

TEST_F(Crash, DISABLED_OneRank100Times) {
  Kill(1, 100, folder_ / "out");
  EXPECT_GT(saving_, 10);
}

TEST_F(Crash, DISABLED_TwoRanks100Times) {
  ASSERT_FALSE(FindMpirun().empty()) << "Open MPI's mpirun is not installed";
  Kill(2, 100, folder_ / "out");
  EXPECT_GT(saving_, 10);
}

TEST_F(Crash, DISABLED_InAStore) {
  SKIP_WITHOUT_S3();
  const S3Server server;
  Kill(2, 20, S3Server::Url("out"));
}

}  // namespace
}  // namespace weft
