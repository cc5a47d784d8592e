#pragma once

#include <functional>
#include <optional>

#include "weft/inference/engine.h"
#include "weft/rl/groups.h"

namespace weft {

// An engine over weights that training changes, and the processes that drive it.
struct Generator {
  // A prompt's completions, one for each seed.
  struct Order {
    std::vector<int32_t> prompt;
    std::vector<uint64_t> seeds;
  };

  // From the weights as they are now, as `request` describes them, and with no rewards yet. Every process calls it with
  // the same orders and gets all the groups, or nothing once `stop` holds anywhere.
  std::optional<std::vector<PromptGroup>> Generate(std::span<const Order> orders, EngineRequest request,
                                                   const std::function<bool()>& stop) const;

  std::unique_ptr<Engine> engine;
  bool apart = false;  // The engine needs no other process, so each takes a share of the orders.
};

}  // namespace weft
