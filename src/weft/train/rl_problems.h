#pragma once

#include "weft/rl/problems.h"

namespace weft {

struct Problems {
  std::vector<Problem> train, held_out;
};

// The config's problems whose prompts have at most `longest` tokens. Without data to evaluate on, some are held out.
// Every process calls it. The first reads the files, and the others get only the prompts.
Problems ReadProblems(const Config& config, const Tokenizer& tokenizer, int64_t longest);

}  // namespace weft
