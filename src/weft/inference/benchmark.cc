#include "weft/inference/benchmark.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <sstream>

#include "weft/base/error.h"
#include "weft/base/random.h"
#include "weft/config/words.h"
#include "weft/report/progress.h"

namespace weft {
namespace {

Strings Items(std::string list) {
  std::ranges::replace(list, ',', ' ');
  std::istringstream words(list);
  return {std::istream_iterator<std::string>(words), {}};
}

std::vector<int64_t> SizesOf(std::string_view name, const Strings& items, int64_t most) {
  const std::string key = fmt::format("inference_microbenchmark_{}", name);
  Require<UsageError>(!items.empty(), "{} takes whole numbers, as in 8,16", key);
  return Numbers(key, items, 1, most);
}

int64_t MostOf(const std::vector<int64_t>& numbers) { return numbers.empty() ? 0 : std::ranges::max(numbers); }

class Client {
 public:
  Client(Engine& engine, const Config& config) : engine_(engine), config_(config) {}

  // Returns once each of the requests has its first token.
  std::vector<int64_t> Start(int64_t streams, int64_t length, int64_t max_tokens, bool one_prompt = false) {
    std::vector<int64_t> requests;
    for (int64_t i = 0; i < streams; ++i) {
      EngineRequest request = RequestOf(config_);
      request.sampling.seed += i;
      if (one_prompt && i > 0) drawn_ -= length;
      for (int64_t j = 0; j < length; ++j) {
        request.prompt.push_back(static_cast<int32_t>(Random(0).Below(drawn_++, config_.vocab_size)));
      }
      request.max_tokens = max_tokens;
      request.ignore_eos = true;
      requests.push_back(engine_.Add(std::move(request)));
    }
    for (std::set<int64_t> started; std::ssize(started) < streams;) {
      for (const EngineOutput& output : Step()) started.insert(output.request);
    }
    return requests;
  }

  std::vector<EngineOutput> Step() {
    std::vector<EngineOutput> outputs = engine_.Step();
    for (const EngineOutput& output : outputs) Require(output.finish != Finish::kError, "{}", output.error);
    return outputs;
  }

  PrefillTime Read(int64_t length, int64_t samples, int64_t iterations) {
    Start(samples, length, 1, true);
    const Stopwatch clock;
    for (int64_t i = 0; i < iterations; ++i) Start(samples, length, 1, true);
    return {length, clock.seconds() / static_cast<double>(iterations), samples};
  }

  GenerateTime Generate(int64_t streams, int64_t prompt, int64_t iterations) {
    const std::vector<int64_t> requests = Start(streams, prompt, engine_.max_length() - prompt);
    Step();
    int64_t tokens = 0;
    const Stopwatch clock;
    for (int64_t i = 0; i < iterations; ++i) {
      Require<UsageError>(engine_.stats().running == streams,
                          "{} streams cannot all run for the whole benchmark. Raise max_concurrent_decodes, "
                          "max_target_length or pagedattn_num_pages, or ask for fewer or shorter ones",
                          streams);
      for (const EngineOutput& output : Step()) tokens += std::ssize(output.tokens);
    }
    const double seconds = clock.seconds();
    for (const int64_t request : requests) engine_.Cancel(request);
    return {streams, seconds / static_cast<double>(iterations), static_cast<double>(tokens) / seconds};
  }

 private:
  Engine& engine_;
  const Config& config_;
  uint64_t drawn_ = 0;
};

}  // namespace

InferenceBenchmark::InferenceBenchmark(const Config& config) : iterations_(config.inference_microbenchmark_loop_iters) {
  std::vector<int64_t> lengths =
      SizesOf("prefill_lengths", Items(config.inference_microbenchmark_prefill_lengths), 1 << 24);
  if (!config.IsSet("inference_microbenchmark_prefill_lengths")) {
    while (lengths.size() > 1 && lengths.back() > config.max_target_length) lengths.pop_back();
  }
  prompt_ = lengths[0];
  for (const std::string& stage : Items(config.inference_microbenchmark_stages)) {
    Require<UsageError>(Contains("prefill|prefill-multisampling|generate", stage),
                        "inference_microbenchmark_stages takes prefill, prefill-multisampling and generate, and has {}",
                        stage);
    if (stage == "prefill-multisampling") {
      sampled_lengths_ = lengths;
      samples_ = SizesOf("num_samples", config.inference_microbenchmark_num_samples, 4096);
    }
    if (stage == "prefill") lengths_ = lengths;
    if (stage == "generate")
      batches_ = SizesOf("batch_sizes", Items(config.inference_microbenchmark_batch_sizes), 4096);
  }
  Require<UsageError>(!lengths_.empty() || !batches_.empty() || !samples_.empty(),
                      "inference_microbenchmark_stages names no stage");
}

void InferenceBenchmark::Fit(Config& config) const {
  const int64_t streams = batches_.empty() ? 1 : std::ranges::max(batches_);
  // The first streams generate while the last ones' prompts are read.
  const int64_t steps = streams * (prompt_ / config.prefill_chunk_size + 1) + iterations_ + 2;
  const int64_t generated = batches_.empty() ? 0 : prompt_ + steps * (config.speculative_tokens + 1);
  const int64_t prefilled = std::max(MostOf(lengths_), MostOf(sampled_lengths_));
  Require<UsageError>(prefilled <= config.max_target_length,
                      "inference_microbenchmark_prefill_lengths has {}, and the context is max_target_length={}",
                      prefilled, config.max_target_length);
  const auto choose = [&](std::string_view key, const auto& value) {
    if (!config.IsSet(key)) config.Choose(key, fmt::format("{}", value));
  };
  if (config.draft_model.empty())
    choose("max_target_length", std::min(config.max_target_length, std::max(generated, prefilled)));
  choose("max_concurrent_decodes", std::max(streams, MostOf(samples_)));
  if (!samples_.empty()) choose("multi_sampling", true);
}

InferenceTimes InferenceBenchmark::Run(Engine& engine, const Config& config) const {
  Client client(engine, config);
  InferenceTimes times;
  for (const int64_t length : lengths_) times.prefill.push_back(client.Read(length, 1, iterations_));
  for (const int64_t length : sampled_lengths_) {
    for (const int64_t samples : samples_) times.multisampling.push_back(client.Read(length, samples, iterations_));
  }
  for (const int64_t streams : batches_) times.generate.push_back(client.Generate(streams, prompt_, iterations_));
  return times;
}

}  // namespace weft
