#pragma once

#include <functional>
#include <list>

#include "weft/inference/engine.h"
#include "weft/inference/sequence.h"

namespace weft {

struct SchedulerOptions {
  int64_t most_running = 1;
  int64_t chunk = 1;  // The most tokens of prompts in a step.
  bool shares_prefixes = false;
  bool shares_samples = false;  // Without that, requests with one prompt that wait side by side still share.
};

// Decides which tokens each step computes. Earlier requests come first, and when pages run out the latest give theirs
// up and wait again. So the earliest always moves on.
class Scheduler {
 public:
  Scheduler(const PageLayout& layout, SchedulerOptions options)
      : cache_(layout, options.shares_prefixes || options.shares_samples), options_(options) {}

  void Add(Sequence sequence);
  void Remove(int64_t request);

  // The sequences of the next step, each with its `end` and with pages up to there. `guesses` says how far past its
  // known tokens one would like to go.
  std::vector<Sequence*> Plan(const std::function<int64_t(Sequence&)>& guesses);

  // Takes note that a step has raised the sequence's `computed`.
  void Advanced(Sequence& sequence);

  bool idle() const { return running_.empty() && waiting_.empty(); }
  EngineStats stats() const;

 private:
  bool Admit();
  void PreemptLatest();
  int64_t Extend(Sequence& sequence, int64_t wanted);

  PageCache cache_;
  SchedulerOptions options_;
  std::list<Sequence> running_, waiting_;  // All in the order of their arrival.
  EngineStats stats_;
};

}  // namespace weft
