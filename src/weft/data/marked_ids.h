#pragma once

#include <cstdint>
#include <span>
#include <vector>

// How an example of post-training is kept: as ids, each with whether it is scored. The ids of a document are all so.
namespace weft {

constexpr int32_t Marked(int32_t id, bool scored) { return scored ? id : ~id; }
constexpr bool IsScored(int32_t marked) { return marked >= 0; }
constexpr int32_t IdOf(int32_t marked) { return IsScored(marked) ? marked : ~marked; }

// In a pair it parts the chosen sequence from the rejected one, each of which has the prompt.
constexpr int32_t kPairBreak = INT32_MIN;

// An example as it goes into a row.
struct FittedExample {
  std::vector<std::vector<int32_t>> sequences;  // None if nothing is left to learn from.
  int64_t tokens = 0;                           // Before any was dropped.
  int64_t kept = 0;

  int64_t inputs() const { return kept - std::ssize(sequences); }
};

// A conversation keeps its start. The answers of a pair do too, and its prompt keeps its end, as in MaxText. A
// `max_prompt` of 0 cuts a prompt only where the pair does not fit.
FittedExample FitExample(std::span<const int32_t> marked, int64_t length, int64_t max_prompt);

}  // namespace weft
