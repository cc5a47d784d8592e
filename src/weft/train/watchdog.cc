#include "weft/train/watchdog.h"

#include <algorithm>

#include "weft/base/log.h"
#include "weft/cluster/agree.h"
#include "weft/cluster/store.h"

namespace weft {
namespace {

// Time is counted in the watchdog's own ticks, so a job that was suspended as a whole has not hung.
constexpr int kTicks = 20;

std::string KeyOf(int rank) { return fmt::format("watchdog/{}", rank); }

}  // namespace

Watchdog::Watchdog(double seconds, bool aborts) : seconds_(seconds), aborts_(aborts) {
  const std::chrono::duration<double> period(std::min(seconds / kTicks, 1e6));
  if (seconds > 0) ticker_.emplace(period, [this] { Tick(); });
}

void Watchdog::Begin(const char* activity, int64_t step) {
  const std::scoped_lock lock(mutex_);
  activity_ = activity;
  step_ = step;
  idle_ticks_ = 0;
}

// A rank tells the others its place once half the time is gone, so that rank 0 has them all when it reports.
void Watchdog::Tick() {
  std::unique_lock lock(mutex_);
  const int64_t idle = ++idle_ticks_;
  const std::string place = fmt::format("{} step {}", activity_, step_);
  lock.unlock();
  if (idle >= kTicks / 2) {
    cluster::Put(KeyOf(cluster::Rank()), fmt::format("on {}: {}{}", cluster::HostName(), place,
                                                     cluster::IsWaiting() ? ", waiting for another rank" : ""));
  } else if (published_) {
    cluster::Put(KeyOf(cluster::Rank()), "");
  }
  published_ = idle >= kTicks / 2;
  if (idle == kTicks && cluster::IsFirst()) Report();
}

void Watchdog::Report() const {
  std::string report =
      fmt::format("the run has made no progress for {} seconds (stack_trace_interval_seconds)", seconds_);
  for (int rank = 0; rank < cluster::Size(); ++rank) {
    const std::string place = cluster::Get(KeyOf(rank), {}).value_or("");
    report += fmt::format("\n  rank {} {}", rank, place.empty() ? "has made progress since" : place);
  }
  if (aborts_) cluster::Abort(1, report);
  Log("warning: {}", report);
}

}  // namespace weft
