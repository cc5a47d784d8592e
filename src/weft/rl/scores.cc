#include "weft/rl/scores.h"

#include <algorithm>

namespace weft {
namespace {

using Mark = std::optional<bool> Verdict::*;

double Score(std::span<const Verdict> verdicts, Mark mark, std::string_view mode) {
  const auto has_mark = [&](const Verdict& v) { return v.*mark == true; };
  if (mode == "pass_at_1") {
    return static_cast<double>(std::ranges::count_if(verdicts, has_mark)) / static_cast<double>(verdicts.size());
  }
  const auto votes = [&](const Verdict& v) { return std::ranges::count(verdicts, v.answer, &Verdict::answer); };
  const std::string& commonest = std::ranges::max_element(verdicts, {}, votes)->answer;
  const auto counts = [&](const Verdict& v) { return has_mark(v) && (mode == "pass" || v.answer == commonest); };
  return std::ranges::any_of(verdicts, counts) ? 1 : 0;
}

}  // namespace

Metrics DescribeGroups(std::span<const PromptGroup> groups, const std::string& prefix, bool with_turns) {
  Metrics sums;
  double count = 0;
  for (const PromptGroup& group : groups) {
    for (const Completion& completion : group.completions) {
      sums[prefix + "reward"] += completion.reward;
      sums[prefix + "completion_length"] += static_cast<double>(completion.sampled());
      sums[prefix + "finished"] += completion.finished ? 1 : 0;
      if (with_turns) sums[prefix + "turns"] += static_cast<double>(completion.turns());
      ++count;
    }
  }
  for (auto& [name, sum] : sums) sum /= count;
  return sums;
}

bool IsSolved(std::span<const Verdict> verdicts, std::string_view mode) {
  return Score(verdicts, &Verdict::correct, mode) > 0;
}

Metrics Accuracies(std::span<const Verdict> verdicts, int64_t passes, std::string_view mode) {
  Metrics metrics;
  const int64_t problems = std::ssize(verdicts) / passes;
  for (const auto& [name, mark] : {std::pair{"eval/accuracy", &Verdict::correct},
                                   {"eval/partial_accuracy", &Verdict::close},
                                   {"eval/format_accuracy", &Verdict::formatted}}) {
    if (std::ranges::none_of(verdicts, [&](const Verdict& v) { return (v.*mark).has_value(); })) continue;
    for (int64_t i = 0; i < problems; ++i) metrics[name] += Score(verdicts.subspan(i * passes, passes), mark, mode);
    metrics[name] /= static_cast<double>(problems);
  }
  return metrics;
}

}  // namespace weft
