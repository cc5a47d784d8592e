#pragma once

#include <functional>
#include <optional>

#include "weft/inference/engine.h"
#include "weft/rl/groups.h"

namespace weft {

// Engines over weights that training changes, and the processes that drive them.
class Generator {
 public:
  struct Order {
    std::vector<int32_t> prompt;
    int64_t max_tokens;
    uint64_t seed;
    int64_t group;  // The orders of a group go to one engine, which may still have the pages of their start.
  };

  Generator() = default;

  // With `apart` the engines need no other process, so each process takes a share of the orders. `hand_over` gives them
  // the trainer's weights, and is null if they read those where they lie.
  Generator(std::vector<std::unique_ptr<Engine>> engines, bool apart, std::function<void()> hand_over = nullptr)
      : engines_(std::move(engines)), apart_(apart), hand_over_(std::move(hand_over)) {}

  // What is generated from now on comes from the weights as they are, which so many steps have made.
  void Begin(int64_t steps);

  // A completion for each order, as `request` describes it, and with no reward yet. Every process calls it with the
  // same orders and gets them all, or nothing once `stop` holds anywhere.
  std::optional<std::vector<Completion>> Generate(std::span<const Order> orders, EngineRequest request,
                                                  const std::function<bool()>& stop) const;

 private:
  bool IsIdle() const;

  std::vector<std::unique_ptr<Engine>> engines_;
  bool apart_ = false;
  std::function<void()> hand_over_;
  int64_t steps_ = -1;
};

}  // namespace weft
