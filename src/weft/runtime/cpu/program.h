#pragma once

#include <map>

#include "weft/runtime/cpu/schedule.h"
#include "weft/runtime/trace.h"

namespace weft::cpu {

// A schedule with its memory planned. Running it allocates nothing.
class Program {
 public:
  Program(const Function& lowered, const std::vector<Donation>& donations, int threads);

  int64_t arena_bytes() const { return plan_.bytes; }

  // Point these at the arrays before a run.
  std::span<std::byte*> parameters() { return std::span(externals_).first(parameter_count_); }
  std::span<std::byte*> results() { return std::span(externals_).subspan(parameter_count_); }

  void Run(std::byte* arena, ThreadPool& pool, Peers* peers);
  std::vector<OpTime> Profile() const;

 private:
  void Trace(const Schedule::Step& step, int device, trace::Clock::time_point start, trace::Clock::time_point end);

  Schedule schedule_;
  MemoryPlan plan_;
  size_t parameter_count_;
  std::vector<std::byte*> externals_, operands_;
  std::vector<OpTime> spent_;
  int64_t runs_ = 0;
  std::map<const Node*, trace::Clock::time_point> started_;  // Of exchanges, while a trace is on.
};

}  // namespace weft::cpu
