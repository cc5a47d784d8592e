#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "weft/base/array.h"
#include "weft/tokenizer/place.h"

namespace weft {

class PromptMedia;

// A prompt's KV cache, out of its engine: for each pool, the pages that the prompt's last token sees.
using Prefill = std::vector<Array>;

// In the order in which they act: the bias, the penalties, the top k, the nucleus.
struct SamplingOptions {
  double temperature = 0;  // 0 takes the likeliest token.
  int64_t top_k = 0;       // 0 for all.
  double nucleus_p = 1;
  bool tempered_nucleus = false;  // Measures it after the temperature, as transformers and OpenAI do, and not MaxText.
  double presence_penalty = 0;    // These two count the new tokens, as OpenAI's do.
  double frequency_penalty = 0;
  double repetition_penalty = 1;  // This one counts the prompt too, as transformers' does.
  std::vector<std::pair<int32_t, float>> logit_bias;
  uint64_t seed = 0;  // A token's random bits are a function of this and of its position.
};

struct EngineRequest {
  std::vector<int32_t> prompt;
  int64_t max_tokens = 0;  // Generation also ends where the context does. With 0 the prompt is only read.
  SamplingOptions sampling;
  std::vector<std::string> stop_strings;
  std::vector<int32_t> stop_ids;    // Besides the model's own.
  bool ignore_eos = false;          // Goes on past the model's own.
  bool log_probs = false;           // Of the new tokens.
  bool tempered_log_probs = false;  // Those are then taken after the temperature, as training on them needs.
  bool prompt_log_probs = false;
  int64_t top_log_probs = 0;      // With either: so many of the likeliest tokens at each place, too.
  Place place = Place::kMidText;  // kStart for a text of its own, such as a chat's answer.
  int64_t adapter = 0;            // Its place among the engine's adapters.

  std::shared_ptr<const PromptMedia> media;  // Null for text alone.
  bool gives_prefill = false;
  Prefill prefill;  // If it is given, only the prompt's last token is read.
};

// Throws a UsageError that says what is wrong with it, if anything is.
void CheckRequest(const EngineRequest& request, int64_t vocab_size, int64_t max_length);

// Log-probabilities are the model's own: before the bias, the penalties and the temperature.
struct Candidate {
  int32_t id = 0;
  float log_prob = 0;
};

struct ScoredToken {
  int32_t id = 0;
  float log_prob = 0;          // If the request asked.
  std::vector<Candidate> top;  // The likeliest first.
};

enum class Finish : uint8_t { kNotYet, kStopToken, kStopString, kLength, kError };

// What a step added to a request. The first one comes when the whole prompt has been read.
struct EngineOutput {
  int64_t request = 0;
  std::vector<ScoredToken> prompt;  // In the first, with prompt_log_probs: the prompt's tokens from the second on.
  std::vector<ScoredToken> tokens;  // A token that stops generation is the last of these, and is not in the text.
  std::string text;                 // Whole characters. What may yet become a stop string is held back.
  Finish finish = Finish::kNotYet;
  std::string error;          // With kError, which fails this request alone.
  int64_t cached_tokens = 0;  // Of the prompt, those that other requests had computed.
  Prefill prefill;            // In the first, with gives_prefill.
};

}  // namespace weft
