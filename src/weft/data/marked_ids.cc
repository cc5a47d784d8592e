#include "weft/data/marked_ids.h"

#include <algorithm>

namespace weft {
namespace {

using Ids = std::span<const int32_t>;

std::vector<Ids> FitPair(Ids chosen, Ids rejected, int64_t length, int64_t max_prompt) {
  const auto unscored = [](Ids ids) -> int64_t { return std::ranges::find_if(ids, IsScored) - ids.begin(); };
  const int64_t prompt = std::min(unscored(chosen), unscored(rejected));
  const int64_t answers[] = {std::ssize(chosen) - prompt, std::ssize(rejected) - prompt};
  int64_t kept = max_prompt > 0 ? std::min(prompt, max_prompt) : prompt;
  int64_t each = INT64_MAX;
  // A sequence's last token is no input, and takes no place.
  if (2 * kept + answers[0] + answers[1] - 2 > length) {
    each = length / 2 + 1;
    if (max_prompt == 0) kept = std::min(prompt, std::max({each / 2, each - std::ranges::max(answers)}));
  }
  const auto fit = [&](Ids ids) { return ids.subspan(prompt - kept, std::min(std::ssize(ids) - prompt + kept, each)); };
  return {fit(chosen), fit(rejected)};
}

}  // namespace

FittedExample FitExample(Ids marked, int64_t length, int64_t max_prompt) {
  const auto split = std::ranges::find(marked, kPairBreak);
  const bool pair = split != marked.end();
  const std::vector<Ids> parts = pair ? FitPair({marked.begin(), split}, {split + 1, marked.end()}, length, max_prompt)
                                      : std::vector{marked.first(std::min<int64_t>(std::ssize(marked), length + 1))};
  FittedExample fitted{.tokens = std::ssize(marked) - (pair ? 1 : 0)};
  const auto teaches = [](Ids ids) { return ids.size() > 1 && std::ranges::any_of(ids.subspan(1), IsScored); };
  if (!std::ranges::all_of(parts, teaches) || (pair && std::ranges::equal(parts[0], parts[1]))) return fitted;
  for (const Ids part : parts) {
    fitted.sequences.emplace_back(part.begin(), part.end());
    fitted.kept += std::ssize(part);
  }
  return fitted;
}

}  // namespace weft
