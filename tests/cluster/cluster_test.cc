#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "support/mpirun.h"
#include "weft/base/memory.h"
#include "weft/base/thread_pool.h"
#include "weft/cluster/cores.h"
#include "weft/cluster/mpi.h"
#include "weft/cluster/store.h"

namespace weft::cluster {
namespace {

using std::chrono::milliseconds;
using testing::ElementsAre;
using testing::HasSubstr;

int Occurrences(std::string_view text, std::string_view part) {
  int count = 0;
  for (size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

TEST(Cluster, OfOneLoadsNoMpi) {
  EXPECT_EQ(Size(), 1);
  EXPECT_THAT(AllGather("a"), ElementsAre("a"));
  Put("key", "value");
  EXPECT_EQ(Get("key", milliseconds(0)), "value");
  EXPECT_EQ(Get("other", milliseconds(1)), std::nullopt);
  EXPECT_EQ(dlsym(RTLD_DEFAULT, "MPI_Init"), nullptr);
}

TEST(Cluster, GathersBroadcastsAndStores) {
  SKIP_WITHOUT_MPIRUN();
  if (RerunOnRanks(3, "tcp")) return;
  EXPECT_EQ(SizeOnMachine(), 3);
  EXPECT_EQ(RankOnMachine(), Rank());
  const auto text = [](int rank) { return std::string(rank * 100000, static_cast<char>(rank - 1)); };
  EXPECT_TRUE(AllGather(text(Rank())) == (std::vector{text(0), text(1), text(2)}));
  EXPECT_EQ(Broadcast(std::to_string(Rank() + 7)), "7");

  // Another thread uses the store while this one waits for all.
  std::thread other([&] {
    Put(fmt::format("from {}", Rank()), text(Rank()));
    for (int rank = 0; rank < 3; ++rank) {
      EXPECT_TRUE(Get(fmt::format("from {}", rank), milliseconds::max()) == text(rank));
    }
  });
  Barrier();
  other.join();
  if (Rank() == 2) Put("late", "1");
  Barrier();
  EXPECT_EQ(Get("late", milliseconds(0)), "1");
  EXPECT_EQ(Get("never", milliseconds(5)), std::nullopt);
}

TEST(Cluster, SendsMoreBytesThanAnIntCounts) {
  SKIP_WITHOUT_MPIRUN();
  constexpr int64_t kBytes = (int64_t{1} << 31) + 9;
  if (RerunOnRanks(2)) return;
  const std::vector<int64_t> marks{0, (1 << 30) - 1, 1 << 30, kBytes - 10, kBytes - 1};

  // Blocks with no mark all map one small file, which spares gigabytes.
  constexpr int64_t kBlock = 1 << 22;
  const auto memory = AllocateZeros(kBytes);
  const std::span bytes(memory.get(), kBytes);
  const int file = fileno(std::tmpfile());
  ASSERT_EQ(ftruncate(file, kBlock), 0);
  for (int64_t block = 0; block < kBytes / kBlock; ++block) {
    if (std::ranges::any_of(marks, [&](int64_t mark) { return mark / kBlock == block; })) continue;
    ASSERT_NE(mmap(&bytes[block * kBlock], kBlock, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0),
              MAP_FAILED);
  }

  std::vector<Mpi::Request> requests;
  if (Rank() == 0) {
    for (size_t i = 0; i < marks.size(); ++i) bytes[marks[i]] = static_cast<std::byte>(i + 1);
    TheMpi().Send(1, 2, bytes, requests);
  } else {
    TheMpi().Receive(0, 2, bytes, requests);
  }
  TheMpi().Wait(requests);
  for (size_t i = 0; i < marks.size(); ++i) EXPECT_EQ(bytes[marks[i]], static_cast<std::byte>(i + 1));
}

// One rank does `mishap` while the others wait for it. Only the test that launched them returns.
RanksOutcome AfterMishap(int rank, void (*mishap)()) {
  if (Size() == 1) return RunAgain(Mpirun(3));
  if (Rank() == rank || rank < 0) mishap();
  Barrier();
  Abort(9, "the barrier let a rank through");
}

TEST(Cluster, AFailureEndsAllWithItsCause) {
  SKIP_WITHOUT_MPIRUN();
  const auto [status, output] = AfterMishap(2, [] { Abort(2, "the disk is full"); });
  EXPECT_EQ(status, 2);
  EXPECT_EQ(Occurrences(output, "error: rank 2: the disk is full\n"), 1) << output;
}

TEST(Cluster, AFailureOfAllIsToldOnce) {
  SKIP_WITHOUT_MPIRUN();
  const auto [status, output] = AfterMishap(-1, [] { Abort(2, "no such key"); });
  EXPECT_EQ(status, 2);
  EXPECT_EQ(Occurrences(output, "no such key"), 1) << output;
}

TEST(Cluster, AKilledRankEndsAll) {
  SKIP_WITHOUT_MPIRUN();
  const auto [status, output] = AfterMishap(1, [] { std::raise(SIGKILL); });
  EXPECT_EQ(status, 128 + SIGKILL);
  EXPECT_THAT(output, testing::ContainsRegex("rank 1 .*(\n.*)?signal 9"));
}

TEST(Cluster, ARankThatLeavesEarlyEndsAll) {
  SKIP_WITHOUT_MPIRUN();
  const auto [status, output] = AfterMishap(1, Leave);
  EXPECT_EQ(status, 1);
  EXPECT_THAT(output, HasSubstr("rank 1 has finished while others go on"));
}

// As when a machine loses power: the launcher sees nothing. With rank 0 gone, another has to tell the cause.
TEST(Cluster, ASilentRankEndsAll) {
  SKIP_WITHOUT_MPIRUN();
  const auto [status, output] = AfterMishap(0, [] { std::raise(SIGSTOP); });
  EXPECT_EQ(status, 1);
  EXPECT_THAT(output, HasSubstr("error: rank 1: rank 0 has not answered for 20 seconds"));
}

// Each would otherwise train alone, into the same folder.
TEST(Cluster, RefusesALauncherThatMpiDoesNotSee) {
  SKIP_WITHOUT_MPIRUN();
  if (std::getenv("SLURM_STEP_NUM_TASKS") != nullptr) {
    EXPECT_THAT(ErrorOf(Rank), HasSubstr("2 processes were started, but Open MPI sees 1"));
    _exit(HasFailure() ? 1 : 7);
  }
  EXPECT_EQ(RunAgain("SLURM_STEP_NUM_TASKS=2 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self ").status, 7);
}

// By itself, mpirun would leave it one core.
TEST(Cores, AllGoToALoneRank) {
  SKIP_WITHOUT_MPIRUN();
  if (const char* cores = std::getenv("EXPECTED_CORES")) {
    EXPECT_EQ(Size(), 1);
    EXPECT_EQ(std::to_string(AvailableCores()), cores);
  } else {
    const auto [status, output] = RunAgain(fmt::format("EXPECTED_CORES={} {}", AvailableCores(), Mpirun(1)));
    EXPECT_EQ(status, 0) << output;
  }
}

TEST(Cores, AreSplitAmongRanks) {
  const std::vector order{0, 4, 1, 5, 2, 6, 3, 7};  // Four cores of two threads.
  const std::string all = "11111111";
  const std::vector<Binding> a_core_each{{"10001000", all}, {"01000100", all}};
  EXPECT_THAT(ShareOf(a_core_each, 0, order), ElementsAre(0, 4, 1, 5));
  EXPECT_THAT(ShareOf(a_core_each, 1, order), ElementsAre(2, 6, 3, 7));
  const std::vector<Binding> sockets{{"11001100", all}, {"00110011", all}, {"11001100", all}, {"00110011", all}};
  EXPECT_THAT(ShareOf(sockets, 1, order), ElementsAre(2, 6));
  EXPECT_THAT(ShareOf(sockets, 2, order), ElementsAre(1, 5));
  const std::vector<Binding> crowded(4, {"11000000", "11000000"});
  EXPECT_THAT(ShareOf(crowded, 1, order), ElementsAre(0));
  EXPECT_THAT(ShareOf(crowded, 3, order), ElementsAre(1));
}

}  // namespace
}  // namespace weft::cluster
