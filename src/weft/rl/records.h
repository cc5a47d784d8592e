#pragma once

#include "weft/rl/referee.h"

// What is written down of a round, by the first process. Records are JSON objects.
namespace weft {

// A line of completions.jsonl for each of a group's.
Strings CompletionRecords(const PlayedRound& round, size_t group, bool evaluation);

// The lines of eval_list.jsonl.
Strings ListedProblems(const Config& config, const PlayedRound& round);

// What `debug` shows of the first group.
void LogFirstGroup(const PlayedRound& round, const Tokenizer& tokenizer);

}  // namespace weft
