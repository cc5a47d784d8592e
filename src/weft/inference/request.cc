#include "weft/inference/request.h"

#include <algorithm>
#include <cmath>

#include "weft/base/error.h"
#include "weft/base/text.h"
#include "weft/inference/prompt_media.h"

namespace weft {

void CheckRequest(const EngineRequest& request, int64_t vocab_size, int64_t max_length) {
  constexpr size_t kStopStrings = 64;
  constexpr size_t kStopBytes = 1024;
  const SamplingOptions& s = request.sampling;
  const auto require = [](bool holds, std::string_view rule) { Require<UsageError>(holds, "{}", rule); };
  const auto require_known = [&](int32_t id) {
    Require<UsageError>(id >= 0 && id < vocab_size, "token {} is past vocab_size={}: the tokenizer is not this model's",
                        id, vocab_size);
  };
  require(!request.prompt.empty(), "the prompt is empty");
  Require<UsageError>(std::ssize(request.prompt) <= max_length, "the prompt has {} tokens, and the context holds {}",
                      request.prompt.size(), max_length);
  std::ranges::for_each(request.prompt, require_known);
  require(!request.media || request.media->length() == std::ssize(request.prompt), "the media are of another prompt");
  require(request.prefill.empty() || !request.prompt_log_probs, "a prompt that was read already cannot be scored");
  require(request.max_tokens >= 0, "the number of tokens to generate must be at least 0");
  require(request.top_log_probs >= 0 && request.top_log_probs <= vocab_size,
          "the number of top log-probabilities must be between 0 and the size of the vocabulary");
  require(s.temperature >= 0 && std::isfinite(s.temperature), "the temperature must be a number of at least 0");
  require(s.top_k >= 0, "top k must be at least 0");
  require(s.nucleus_p >= 0 && s.nucleus_p <= 1, "the nucleus must hold a probability between 0 and 1");
  require(std::abs(s.presence_penalty) <= 2 && std::abs(s.frequency_penalty) <= 2,
          "the presence and frequency penalties must be between -2 and 2");
  require(s.repetition_penalty > 0 && std::isfinite(s.repetition_penalty),
          "the repetition penalty must be a number above 0");
  for (const auto& [id, bias] : s.logit_bias) {
    require_known(id);
    require(std::isfinite(bias), "a logit bias must be finite");
  }
  Require<UsageError>(request.stop_strings.size() <= kStopStrings, "there may be at most {} stop strings",
                      kStopStrings);
  for (const std::string& stop : request.stop_strings) {
    Require<UsageError>(!stop.empty() && stop.size() <= kStopBytes && ScanUtf8(stop).valid == stop.size(),
                        "a stop string must be 1 to {} bytes of UTF-8", kStopBytes);
  }
}

}  // namespace weft
