#pragma once

#include <sys/wait.h>

#include <sstream>

#include "support/files.h"
#include "weft/cluster/cluster.h"

namespace weft {

// The launcher on the PATH, or else that of the project's environment. Empty if there is none.
inline Path FindMpirun() {
  const char* path = std::getenv("PATH");
  std::istringstream folders(fmt::format("{}:{}/.conda/bin", path != nullptr ? path : "", WEFT_SOURCE_DIR));
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (exists(Path(folder) / "mpirun")) return Path(folder) / "mpirun";
  }
  return {};
}

#define SKIP_WITHOUT_MPIRUN() \
  if (FindMpirun().empty()) GTEST_SKIP() << "Open MPI's mpirun is not installed"

// What goes before a shell command to run it on that many ranks of this machine, whoever the user and however few the
// cores. The transport is "sm" for shared memory, or "tcp" on the loopback interface. A run that hangs is ended.
inline std::string Mpirun(int ranks, std::string_view transport = "sm") {
  return fmt::format(
      "'{}' --allow-run-as-root --oversubscribe --timeout 600 --mca pml ob1 "
      "--mca btl self,{} --mca btl_tcp_if_include lo -n {} ",
      FindMpirun().string(), transport, ranks);
}

struct RanksOutcome {
  int status;
  std::string output;
};

// Runs the current test again in a shell, behind a launcher.
inline RanksOutcome RunAgain(std::string_view launcher) {
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  const TempFolder folder;
  const std::string command =
      fmt::format("{}'{}' --gtest_brief=1 --gtest_color=no --gtest_filter='{}.{}' </dev/null >'{}' 2>&1", launcher,
                  testing::internal::GetArgvs()[0], test.test_suite_name(), test.name(), (folder / "output").string());
  const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor)
  return {WEXITSTATUS(status), ReadFile(folder / "output", 1 << 26)};
}

// A test that begins with `if (RerunOnRanks(4)) return;` has its body run on four ranks, and passes if all do.
inline bool RerunOnRanks(int ranks, std::string_view transport = "sm") {
  if (cluster::Size() > 1) return false;
  const auto [status, output] = RunAgain(Mpirun(ranks, transport));
  EXPECT_EQ(status, 0) << output;
  EXPECT_THAT(output, testing::HasSubstr("[  PASSED  ] 1 test"));
  return true;
}

struct LeaveCluster : testing::Environment {
  void TearDown() override { cluster::Leave(); }
};
inline const auto* const kLeaveCluster = testing::AddGlobalTestEnvironment(new LeaveCluster);

}  // namespace weft
