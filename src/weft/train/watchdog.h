#pragma once

#include <optional>
#include <string>

#include "weft/base/ticker.h"

namespace weft {

// Reports where each rank is when the run makes no progress. Every process has one.
class Watchdog {
 public:
  // It does nothing if `seconds` is 0.
  Watchdog(double seconds, bool aborts);

  // Says what this rank begins, as in "reading the data of", with a string that outlives the watchdog.
  void Begin(const char* activity, int64_t step);

 private:
  void Tick();
  void Report() const;

  double seconds_;
  bool aborts_;
  std::mutex mutex_;
  const char* activity_ = "starting";
  int64_t step_ = 0;
  int64_t idle_ticks_ = 0;
  bool published_ = false;
  std::optional<Ticker> ticker_;
};

}  // namespace weft
