#pragma once

#include "weft/base/thread_pool.h"
#include "weft/train/step.h"

namespace weft {

// Memory that takes a copy of the state time after time, for another thread to write while training changes the state.
class Snapshot {
 public:
  // Pieces that are not primary are copied only if `with_replicas`. It touches no memory yet.
  Snapshot(const TrainState& like, bool with_replicas, int threads);

  // Has the system supply the pages, which would otherwise take the first copy several times as long.
  void Prepare() const;

  // The result holds until the next call.
  const TrainState& Take(const TrainState& state);

 private:
  bool Holds(const Piece& piece) const { return piece.primary || with_replicas_; }

  bool with_replicas_;
  TrainState copy_;
  std::vector<Array> arrays_;  // Those of copy_, in order.
  ThreadPool pool_;
};

}  // namespace weft
