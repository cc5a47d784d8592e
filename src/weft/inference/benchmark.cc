#include "weft/inference/benchmark.h"

#include <algorithm>
#include <charconv>
#include <iterator>
#include <set>
#include <sstream>

#include "weft/base/error.h"
#include "weft/base/random.h"
#include "weft/report/progress.h"

namespace weft {
namespace {

Strings Items(std::string list) {
  std::ranges::replace(list, ',', ' ');
  std::istringstream words(list);
  return {std::istream_iterator<std::string>(words), {}};
}

std::vector<int64_t> Numbers(std::string_view key, const std::string& list, int64_t most) {
  const std::string rule =
      fmt::format("inference_microbenchmark_{} takes whole numbers from 1 to {}, as in 8,16", key, most);
  std::vector<int64_t> numbers;
  for (const std::string& item : Items(list)) {
    int64_t& number = numbers.emplace_back();
    const char* end = item.data() + item.size();
    Require<UsageError>(std::from_chars(item.data(), end, number).ptr == end && number >= 1 && number <= most,
                        "{}, and has {}", rule, item);
  }
  Require<UsageError>(!numbers.empty(), "{}", rule);
  return numbers;
}

class Client {
 public:
  Client(Engine& engine, const Config& config) : engine_(engine), config_(config) {}

  // Returns once each of the requests has its first token.
  std::vector<int64_t> Start(int64_t streams, int64_t length, int64_t max_tokens) {
    std::vector<int64_t> requests;
    for (int64_t i = 0; i < streams; ++i) {
      EngineRequest request = RequestOf(config_);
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

  PrefillTime Prefill(int64_t length, int64_t iterations) {
    Start(1, length, 1);
    const Stopwatch clock;
    for (int64_t i = 0; i < iterations; ++i) Start(1, length, 1);
    return {length, clock.seconds() / static_cast<double>(iterations)};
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
  std::vector<int64_t> lengths = Numbers("prefill_lengths", config.inference_microbenchmark_prefill_lengths, 1 << 24);
  if (!config.IsSet("inference_microbenchmark_prefill_lengths")) {
    while (lengths.size() > 1 && lengths.back() > config.max_target_length) lengths.pop_back();
  }
  prompt_ = lengths[0];
  for (const std::string& stage : Items(config.inference_microbenchmark_stages)) {
    Require<UsageError>(stage == "prefill" || stage == "generate",
                        "inference_microbenchmark_stages takes prefill and generate, and has {}", stage);
    if (stage == "prefill") lengths_ = lengths;
    if (stage == "generate") batches_ = Numbers("batch_sizes", config.inference_microbenchmark_batch_sizes, 4096);
  }
  Require<UsageError>(!lengths_.empty() || !batches_.empty(), "inference_microbenchmark_stages names no stage");
}

void InferenceBenchmark::Fit(Config& config) const {
  const int64_t streams = batches_.empty() ? 1 : std::ranges::max(batches_);
  // The first streams generate while the last ones' prompts are read.
  const int64_t steps = streams * (prompt_ / config.prefill_chunk_size + 1) + iterations_ + 2;
  const int64_t generated = batches_.empty() ? 0 : prompt_ + steps * (config.speculative_tokens + 1);
  const int64_t prefilled = lengths_.empty() ? 0 : std::ranges::max(lengths_);
  Require<UsageError>(prefilled <= config.max_target_length,
                      "inference_microbenchmark_prefill_lengths has {}, and the context is max_target_length={}",
                      prefilled, config.max_target_length);
  const auto choose = [&](std::string_view key, const auto& value) {
    if (!config.IsSet(key)) config.Choose(key, fmt::format("{}", value));
  };
  if (config.draft_model.empty())
    choose("max_target_length", std::min(config.max_target_length, std::max(generated, prefilled)));
  choose("max_concurrent_decodes", streams);
}

InferenceTimes InferenceBenchmark::Run(Engine& engine, const Config& config) const {
  Client client(engine, config);
  InferenceTimes times;
  for (const int64_t length : lengths_) times.prefill.push_back(client.Prefill(length, iterations_));
  for (const int64_t streams : batches_) times.generate.push_back(client.Generate(streams, prompt_, iterations_));
  return times;
}

}  // namespace weft
