#pragma once

#include <cstdint>

namespace weft::jinja {

constexpr int64_t kMostTextBytes = 32 << 20;  // Of a string, and of the output.
constexpr int kMostValueDepth = 100;

// Bounds the time and the memory of what this thread does with values while it lives. Work is counted, not timed, so a
// template that passes on one machine passes on all: a byte read or made costs 1, and a step or an item kStep.
class Budget {
 public:
  static constexpr int64_t kStep = 32;
  static constexpr int64_t kUsual = int64_t{1} << 30;

  explicit Budget(int64_t work);
  ~Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

 private:
  int64_t outer_;
};

// Throws once the budget is used up.
void Spend(int64_t work = Budget::kStep);

void RequireShortText(int64_t bytes);

}  // namespace weft::jinja
