#pragma once

#include "inference/families.h"
#include "weft/inference/paged_engine.h"
#include "weft/pretrained/served.h"

namespace weft {

using Results = std::map<int64_t, EngineOutput>;

inline const Tokenizer& Words() {
  static const Tokenizer tokenizer = Tokenizer::Load(Fixture("tokenizer/tokenizer.json"));
  return tokenizer;
}

// The head has rows that the tokenizer lacks.
inline Config ServedConfig(Strings keys, const Strings& more = {}) {
  keys.insert(keys.begin(), {"vocab_size=600", "pagedattn_tokens_per_page=4"});
  return ConfigWith(keys, more);
}

// Weights are packed only if serve_weight_dtype asks. A draft is the model with other noise, so that it is often right
// and often wrong.
inline std::unique_ptr<Engine> Open(const Config& config, bool drafts = false, int threads = 1) {
  const std::shared_ptr<Backend> backend = MakeCpuBackend(threads, static_cast<int>(config.ici_tensor_parallelism));
  const auto place = [&](double noise) {
    return PlacedModel(config, LoadScored(config, InMemory(config, noise)), backend, kF16);
  };
  return MakeEngine(Words(), place(0.1), drafts ? std::optional(place(0.09)) : std::nullopt);
}

inline void Step(Engine& engine, Results& results) {
  for (const EngineOutput& output : engine.Step()) {
    EngineOutput& result = results[output.request];
    EXPECT_EQ(result.finish, Finish::kNotYet);
    result.prompt.insert(result.prompt.end(), output.prompt.begin(), output.prompt.end());
    result.tokens.insert(result.tokens.end(), output.tokens.begin(), output.tokens.end());
    result.text += output.text;
    result.finish = output.finish;
    result.error = output.error;
    result.cached_tokens = output.cached_tokens;
    if (!output.prefill.empty()) result.prefill = output.prefill;
  }
}

inline Results Drain(Engine& engine) {
  Results results;
  while (!engine.idle()) Step(engine, results);
  return results;
}

inline EngineOutput Answer(Engine& engine, const EngineRequest& request) {
  const int64_t number = engine.Add(request);
  return Drain(engine).at(number);
}

// With every bit of each log-probability.
inline std::string Show(const EngineOutput& output) {
  std::string text = fmt::format("{} {}", fmt::underlying(output.finish), output.text);
  for (const auto& tokens : {output.prompt, output.tokens}) {
    for (const ScoredToken& token : tokens) text += fmt::format(" {}:{:a}", token.id, token.log_prob);
  }
  return text;
}

inline std::vector<int32_t> SomeIds(int64_t count, uint64_t seed, int64_t bound = 500) {
  const Array ids = Ids({count}, seed, bound);
  return {ids.ints().begin(), ids.ints().end()};
}

}  // namespace weft
