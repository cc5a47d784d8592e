#pragma once

#include "weft/inference/page_cache.h"
#include "weft/inference/request.h"
#include "weft/inference/text_stream.h"

namespace weft {

// A request on its way through the engine.
struct Sequence {
  Sequence(int64_t number, EngineRequest asked, const Tokenizer& tokenizer)
      : request(std::move(asked)),
        tokens(request.prompt),
        known(std::ssize(tokens)),
        text(tokenizer, request.place, request.stop_strings),
        output{.request = number} {}

  int64_t prompt_length() const { return std::ssize(request.prompt); }
  int64_t generated() const { return known - prompt_length(); }

  // How many later tokens the one at this position sees, which must be in its step.
  int64_t AheadOf(int64_t position) const { return request.media ? request.media->AheadOf(position) : 0; }

  // The first position whose logits it has yet to see.
  int64_t FirstScored() const {
    return request.prompt_log_probs && generated() == 0 ? std::ssize(output.prompt) : known - 1;
  }

  EngineRequest request;
  std::vector<int32_t> tokens;  // The prompt, the generated ones and, during a step, guesses.
  int64_t known;                // How many are not guesses.
  int64_t computed = 0;         // How many have their keys and values in the pages.
  int64_t end = 0;              // How many a step is about to make that.
  bool admitted = false;        // Ever.
  int32_t family = 0;           // It shares pages only with those of the same.
  int64_t shared = 0;           // How many it found in the pages when it last started.
  PageCache::Lease lease;
  TextStream text;
  EngineOutput output;  // What is yet to be handed out.
};

}  // namespace weft
