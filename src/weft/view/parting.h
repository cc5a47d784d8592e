#pragma once

#include "weft/view/history.h"

namespace weft::view {

// Where a run's loss leaves the baseline's.
struct Parting {
  std::optional<int64_t> differs;  // The first step at which they differ at all, as far as the files can show.
  std::optional<int64_t> parts;    // The first at which they are more than the tolerance apart.
  std::string words;
};

Parting FindParting(const History& base, const History& run, double tolerance_percent);

}  // namespace weft::view
