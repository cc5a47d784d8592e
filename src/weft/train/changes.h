#pragma once

#include <map>
#include <string>
#include <vector>

#include "weft/config/config.h"

namespace weft {

// A key whose value is not the one in a checkpoint.
struct Change {
  std::string key, before, now;

  // Whether it says how long a run is, where its inputs lie (their content is compared), or how it is run and watched.
  bool KeepsTheJob() const;

  // Whether a place in the data means something else after it.
  bool RearrangesData() const;
};

std::vector<Change> Changes(const Config& before, const std::map<std::string, std::string>& now);

// As in "steps was 5 and is now 9; threads was 0 and is now 2".
std::string Describe(const std::vector<Change>& changes);

}  // namespace weft
