#pragma once

#include "weft/chat/chat_template.h"

namespace weft {

// A record of the data, ready to be put to the model.
struct Problem {
  std::vector<int32_t> prompt;
  std::string question;         // As the data has it.
  Strings answers;              // Any of which is right. A reward_program may do without.
  std::string record;           // As JSON, for that program.
  std::string messages, tools;  // With use_agentic_rollout, the JSON that the prompt was rendered from.
};

int64_t LongestPrompt(const std::vector<Problem>& problems);

class ProblemReader {
 public:
  ProblemReader(const Config& config, Tokenizer tokenizer);

  // From a JSON object. Its Error says what the record lacks, but not where it is.
  Problem Read(std::string_view text) const;

 private:
  Tokenizer tokenizer_;
  ChatTemplate chat_;
  std::string system_prompt_;
  std::string instruction_, wording_;  // A data template's SYSTEM_PROMPT, filled in, and its TEMPLATE.
  bool needs_answer_, has_turns_;
  Strings question_fields_{"extra_info.raw_problem", "problem", "prompt", "question", "messages", "conversations"};
  Strings answer_fields_{"reward_model.ground_truth", "answer", "solution", "expected_answer"};
};

}  // namespace weft
