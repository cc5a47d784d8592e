#pragma once

#include "weft/rl/groups.h"

namespace weft {

// Where rollouts stand: the steps that they have fed, and the groups that have been sampled for steps still to come.
struct RolloutPosition {
  // As JSON with a version, which reads back exactly.
  std::string ToText() const;
  static RolloutPosition FromText(std::string_view text);

  int64_t steps = 0;
  std::vector<PromptGroup> groups;
};

}  // namespace weft
