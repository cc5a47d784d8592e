#pragma once

#include "weft/rl/rewards.h"

// With use_agentic_rollout: what stands between one turn of the model and its next.
namespace weft {

// Adds the attempt's text to its messages, as the assistant's.
void NoteTurn(Attempt& attempt);

class ReplyWriter {
 public:
  // Throws a UsageError if the chat template cannot go on after an answer.
  ReplyWriter(const Config& config, Tokenizer tokenizer);

  // Adds a Verdict's reply to the attempt's messages, and gives all that the template writes after the model's words.
  // `closed` says that the model has ended its turn with a token, which is then not written again.
  std::vector<int32_t> Write(Attempt& attempt, std::string_view reply, bool closed) const;

 private:
  Tokenizer tokenizer_;
  ChatTemplate chat_;
  std::vector<int32_t> eos_;
};

}  // namespace weft
