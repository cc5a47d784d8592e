#include "weft/rl/rewards.h"

#include <algorithm>

#include "weft/jinja/strings.h"
#include "weft/rl/answers.h"

namespace weft {
namespace {

bool HasFormat(const Config& c, std::string_view text) {
  const auto pass = [&](const std::string& tag, size_t least_before) {
    const size_t at = text.find(tag, least_before);
    if (at != text.npos) text.remove_prefix(at + tag.size());
    return at != text.npos;
  };
  return (c.reasoning_start_token_in_prompt || pass(c.reasoning_start_token, 0)) && pass(c.reasoning_end_token, 0) &&
         pass(c.solution_start_token, 0) && pass(c.solution_end_token, 1);
}

double RewardForTags(const Config& c, std::string_view text) {
  double reward = 0;
  for (const std::string* tag :
       {&c.reasoning_start_token, &c.reasoning_end_token, &c.solution_start_token, &c.solution_end_token}) {
    const size_t first = text.find(*tag);
    const bool once = first != text.npos && text.find(*tag, first + tag->size()) == text.npos;
    const bool given = tag == &c.reasoning_start_token && c.reasoning_start_token_in_prompt;
    reward += once || given ? c.reward_partial_format_match : c.penalty_incorrect_format;
  }
  return reward;
}

}  // namespace

Verdict JudgeMathematics(const Config& c, const Attempt& attempt) {
  const bool formatted = HasFormat(c, attempt.text);
  const std::optional<std::string_view> found = FindAnswer(attempt.text, c.solution_start_token, c.solution_end_token);
  const std::string_view guess = found.value_or("");
  const auto any = [&](const auto& test) { return found && std::ranges::any_of(attempt.problem->answers, test); };
  const bool exact = any([&](const std::string& answer) { return guess == answer; });
  const bool spaced = any([&](const std::string& answer) { return guess == jinja::Strip(answer); });
  const bool correct = spaced || any([&](const std::string& answer) { return SameAnswer(guess, answer); });

  double for_answer = found ? c.penalty_incorrect_format : c.penalty_incorrect_answer;
  if (correct) {
    for_answer = std::max(for_answer, spaced && !exact ? c.reward_white_space_format_match : c.reward_exact_answer);
  }
  return {.reward = (formatted ? c.reward_exact_format_match : 0) + RewardForTags(c, attempt.text) + for_answer,
          .correct = correct,
          .close = correct || any([&](const std::string& answer) { return NearAnswer(guess, answer); }),
          .formatted = formatted,
          .answer = std::string(guess)};
}

}  // namespace weft
