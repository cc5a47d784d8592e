#include "weft/inference/scheduler.h"

namespace weft {

void Scheduler::Add(Sequence sequence) {
  if (!options_.shares_prefixes) {
    const bool again = !waiting_.empty() && waiting_.back().request.prompt == sequence.request.prompt;
    sequence.family = again ? waiting_.back().family : static_cast<int32_t>(sequence.output.request);
  }
  waiting_.push_back(std::move(sequence));
}

void Scheduler::Remove(int64_t request) {
  for (std::list<Sequence>* list : {&running_, &waiting_}) {
    const auto found = std::ranges::find(*list, request, [](const Sequence& s) { return s.output.request; });
    if (found == list->end()) continue;
    cache_.Close(found->lease);
    list->erase(found);
    return;
  }
}

// A request starts only with room for all that it has to read, or it would soon be preempted.
bool Scheduler::Admit() {
  if (waiting_.empty() || std::ssize(running_) == options_.most_running) return false;
  Sequence& next = waiting_.front();
  next.shared = cache_.Open(next.lease, std::span(next.tokens).first(next.FirstScored()),
                            {static_cast<int32_t>(next.request.adapter), next.family}, next.request.media.get());
  next.computed = next.request.prefill.empty() ? next.shared : next.known - 1;
  cache_.Trim(next.lease, next.computed);
  if (!running_.empty() && !cache_.HasRoom(next.lease, next.known)) {
    cache_.Close(next.lease);
    return false;
  }
  if (!std::exchange(next.admitted, true)) {
    stats_.prompt_tokens += next.known;
    stats_.cached_prompt_tokens += next.output.cached_tokens = next.computed;
  }
  running_.splice(running_.end(), waiting_, waiting_.begin());
  return true;
}

void Scheduler::PreemptLatest() {
  Sequence& latest = running_.back();
  latest.tokens.resize(latest.known);
  cache_.Close(latest.lease);
  waiting_.splice(waiting_.begin(), running_, std::prev(running_.end()));
  ++stats_.preemptions;
}

// How far a step can take the sequence. It never ends inside an image whose tokens see each other.
int64_t Scheduler::Extend(Sequence& s, int64_t wanted) {
  int64_t end = cache_.Grow(s.lease, wanted);
  while (end > s.computed && s.AheadOf(end - 1) > 0) --end;
  return end;
}

std::vector<Sequence*> Scheduler::Plan(const std::function<int64_t(Sequence&)>& guesses) {
  std::vector<Sequence*> planned;
  int64_t budget = options_.chunk;
  const int64_t preemptions = stats_.preemptions;
  // False if the sequence has had to give up its own pages.
  const auto plan = [&](Sequence& s) {
    const bool generates = s.generated() > 0 && s.computed + 1 == s.known;
    int64_t wanted = generates ? s.known : std::min(s.known, s.computed + budget);
    if (wanted <= s.computed) return true;
    wanted += s.AheadOf(wanted - 1);
    if (wanted == s.known) wanted += guesses(s);
    while ((s.end = Extend(s, wanted)) <= s.computed) {
      const bool itself = &s == &running_.back();
      PreemptLatest();
      if (itself) return false;
    }
    const int64_t certain = std::min(s.end, s.known);
    if (!generates) budget -= certain - s.computed;
    // A step writes each layer's pages before it reads any. So the next request can share these in this very step.
    cache_.Publish(s.lease, std::span(s.tokens).first(certain));
    planned.push_back(&s);
    return true;
  };
  for (auto next = running_.begin(); next != running_.end() && plan(*next);) ++next;
  while (budget > 0 && stats_.preemptions == preemptions && Admit()) plan(running_.back());
  return planned;
}

void Scheduler::Advanced(Sequence& sequence) {
  cache_.Publish(sequence.lease, std::span(sequence.tokens).first(sequence.computed));
  cache_.Trim(sequence.lease, sequence.computed);
}

EngineStats Scheduler::stats() const {
  EngineStats stats = stats_;
  stats.running = std::ssize(running_);
  stats.waiting = std::ssize(waiting_);
  const auto [used, cached, free] = cache_.counts();
  stats.used_pages = used;
  stats.cached_pages = cached;
  stats.free_pages = free;
  return stats;
}

}  // namespace weft
