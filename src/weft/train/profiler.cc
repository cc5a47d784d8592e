#include "weft/train/profiler.h"

#include <algorithm>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/cluster/agree.h"
#include "weft/train/monitors.h"

namespace weft {

Profiler::Profiler(const Config& config, int64_t first_step)
    : config_(config), first_(first_step + config.skip_first_n_steps_for_profiler) {
  if (config.profiler == "xplane" && first_ >= config.TotalSteps()) {
    Log("warning: no step will be traced, as the run ends before step {}. Lower skip_first_n_steps_for_profiler",
        first_);
  }
}

void Profiler::Reach(int64_t step) {
  if (config_.profiler != "xplane" || config_.profiler_steps == 0) return;
  const int64_t period = config_.profile_periodically_period;
  const bool due = step == first_ || (step > first_ && period > 0 && (step - first_) % period == 0);
  if (start_ && (due || step == *start_ + config_.profiler_steps)) Finish(step);
  if (!due) return;
  start_ = step;
  using Wall = std::chrono::system_clock;
  const int64_t earliest = -cluster::Highest(-Wall::now().time_since_epoch().count());
  origin_ = Wall::time_point(Wall::duration(earliest));
  if (config_.upload_all_profiler_results || cluster::IsFirst()) trace::Start();
}

void Profiler::Finish(int64_t step) {
  if (!start_) return;
  EndActivity();
  const int64_t first = *std::exchange(start_, std::nullopt);
  const std::vector<trace::Span> spans = trace::Stop();
  if (step == first) return;

  std::string text;
  for (int rank = 0; rank < (config_.upload_all_profiler_results ? cluster::Size() : 1); ++rank) {
    // One at a time, so that only the first process holds them all.
    const std::string mine = rank == cluster::Rank() ? trace::ToEvents(spans, rank, cluster::HostName(), origin_) : "";
    const std::string events = rank == 0 ? mine : cluster::AllGather(mine)[rank];
    if (cluster::IsFirst()) text += events;
  }
  if (cluster::Any(spans.size() >= trace::kMostSpans))
    Log("warning: the trace has only a rank's first {} events. Lower profiler_steps", trace::kMostSpans);
  if (!cluster::IsFirst()) return;
  if (std::ranges::count(spans, trace::Kind::kOp, &trace::Span::kind) == 0)
    Log("note: the trace has only the host's work, as a PJRT plugin runs the ops");

  const Path folder = TensorBoardFolder(config_) / config_.run_name;
  const Path file = folder / fmt::format("steps_{}-{}.trace.json", first, step - 1);
  try {
    MakeFolder(folder);
    WriteFile(file, trace::ToFile(std::move(text)));
    Log("Wrote a trace for Perfetto to {}", file.string());
  } catch (const Error& error) {
    Log("warning: {}. The trace is lost", error.what());
  }
}

void Profiler::Begin(const char* activity, int64_t step) {
  if (!trace::IsOn()) return;
  std::string name = fmt::format("{} step {}", activity, step);
  if (activity_ && activity_->name == name) return;
  EndActivity();
  activity_ = {trace::Kind::kHost, 0, std::move(name), trace::Clock::now()};
}

void Profiler::EndActivity() {
  if (!activity_) return;
  activity_->end = trace::Clock::now();
  trace::Add(*std::exchange(activity_, std::nullopt));
}

}  // namespace weft
