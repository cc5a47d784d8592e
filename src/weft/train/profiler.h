#pragma once

#include <optional>

#include "weft/config/config.h"
#include "weft/runtime/trace.h"

namespace weft {

// Traces the steps that the profiler's keys name. Every process makes the same calls to Reach and Finish.
class Profiler {
 public:
  Profiler(const Config& config, int64_t first_step);
  ~Profiler() { trace::Stop(); }
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;

  // `step` is the next to be taken. A trace that is complete is written, and one that is due starts.
  void Reach(int64_t step);
  // Writes what there is of a trace, when the run stops before `step`.
  void Finish(int64_t step);

  // Whether it is the first or the last step of the trace that is on.
  bool IsAtEdge(int64_t step) const {
    return start_ && (step == *start_ || step == *start_ + config_.profiler_steps - 1);
  }

  // What the host does from now to the next call.
  void Begin(const char* activity, int64_t step);

 private:
  void EndActivity();

  const Config& config_;
  int64_t first_;                 // Of the first trace.
  std::optional<int64_t> start_;  // Of the trace that is on.
  std::chrono::system_clock::time_point origin_;
  std::optional<trace::Span> activity_;
};

}  // namespace weft
