#include "weft/base/thread_pool.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <latch>

namespace weft {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

TEST(ThreadPool, RunsEachTaskOnceInLoopAfterLoop) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    for (int round = 0; round < 300; ++round) {
      std::vector<int> runs(round % 11);
      pool.For(std::ssize(runs), [&](int64_t task, int) { ++runs[task]; });
      ASSERT_THAT(runs, Each(1));
    }
  }
}

TEST(ThreadPool, WakesEverySleepingThreadUnderItsOwnNumber) {
  ThreadPool pool(3);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  std::latch together(3);
  std::vector<int> tasks_by_thread(pool.threads());
  pool.For(3, [&](int64_t, int thread) {
    together.arrive_and_wait();
    if (thread != 0) std::this_thread::sleep_for(std::chrono::milliseconds(20));  // The caller must wait for these.
    ++tasks_by_thread[thread];
  });
  EXPECT_THAT(tasks_by_thread, ElementsAre(1, 1, 1));
}

TEST(ThreadPool, CutsRangesByTheGrainAlone) {
  ThreadPool pool(2);
  std::vector<int64_t> ends(3);
  pool.ForRanges(10, 4, [&](int64_t begin, int64_t end, int) { ends[begin / 4] = end; });
  EXPECT_THAT(ends, ElementsAre(4, 8, 10));
  pool.ForRanges(0, 4, [](int64_t, int64_t, int) { ADD_FAILURE(); });
  EXPECT_EQ(pool.tasks_run(), 3);
  EXPECT_EQ(pool.places(), 4);
}

}  // namespace
}  // namespace weft
