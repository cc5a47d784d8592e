#pragma once

#include "weft/inference/engine.h"

namespace weft {

struct PrefillTime {
  int64_t length;
  double seconds;  // From a lone request to the first token of each of its samples.
  int64_t samples = 1;
};

struct GenerateTime {
  int64_t streams;
  double step_seconds;
  double tokens_per_second;
};

struct InferenceTimes {
  std::vector<PrefillTime> prefill, multisampling;
  std::vector<GenerateTime> generate;
};

// What the config's inference_microbenchmark_ keys ask for. Throws if they make no sense.
class InferenceBenchmark {
 public:
  explicit InferenceBenchmark(const Config& config);

  // Sizes the engine for it, where the keys are unset.
  void Fit(Config& config) const;

  // Each figure is a mean, after a run that compiles the step. Prompts are random tokens.
  InferenceTimes Run(Engine& engine, const Config& config) const;

 private:
  std::vector<int64_t> lengths_;  // Empty for a stage that is left out.
  std::vector<int64_t> batches_;
  std::vector<int64_t> sampled_lengths_, samples_;
  int64_t prompt_;  // Of generation.
  int64_t iterations_;
};

}  // namespace weft
