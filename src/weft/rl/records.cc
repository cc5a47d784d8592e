#include "weft/rl/records.h"

#include <nlohmann/json.hpp>

#include "weft/base/log.h"
#include "weft/rl/scores.h"

namespace weft {
namespace {

using Json = nlohmann::json;

std::string OnOneLine(const Json& record) {
  return record.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace

Strings CompletionRecords(const PlayedRound& round, size_t group, bool evaluation) {
  const std::vector<Completion>& completions = round.groups[group].completions;
  const std::vector<double> advantages = round.groups[group].Advantages();
  Strings records;
  for (size_t i = 0; i < completions.size(); ++i) {
    const Attempt& attempt = round.attempts[group * completions.size() + i];
    const Verdict& verdict = round.verdicts[group * completions.size() + i];
    Json record{{"prompt", attempt.problem->question},
                {"completion", attempt.text},
                {"tokens", completions[i].sampled()},
                {"finished", completions[i].finished},
                {"reward", verdict.reward}};
    if (!attempt.messages.empty()) record["messages"] = Json::parse(attempt.messages);
    if (!attempt.problem->answers.empty()) record["answer"] = attempt.problem->answers[0];
    if (verdict.correct) record["correct"] = *verdict.correct;
    if (evaluation) record["evaluation"] = true;
    if (!evaluation) record["advantage"] = advantages[i];
    records.push_back(OnOneLine(record));
  }
  return records;
}

Strings ListedProblems(const Config& config, const PlayedRound& round) {
  const int64_t passes = config.num_eval_passes;
  Strings records;
  for (int64_t first = 0; first < std::ssize(round.attempts); first += passes) {
    if (IsSolved(std::span(round.verdicts).subspan(first, passes), config.eval_mode) != config.eval_corr_lst) continue;
    Strings texts;
    for (const Attempt& attempt : std::span(round.attempts).subspan(first, passes)) texts.push_back(attempt.text);
    const Problem& problem = *round.attempts[first].problem;
    records.push_back(OnOneLine(
        {{"prompt", problem.question}, {"answers", problem.answers}, {"completions", texts}, {"evaluation", true}}));
  }
  return records;
}

void LogFirstGroup(const PlayedRound& round, const Tokenizer& tokenizer) {
  const PromptGroup& group = round.groups[0];
  const Strings& answers = round.attempts[0].problem->answers;
  Log("debug: the prompt {:?}{}", tokenizer.Decode(group.prompt),
      answers.empty() ? "" : fmt::format(" has the answer {:?}", answers[0]));
  for (const Completion& completion : group.completions) {
    Log("debug: reward {} for {:?}", completion.reward, tokenizer.Decode(completion.tokens));
  }
}

}  // namespace weft
