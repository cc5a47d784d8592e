#include "weft/inference/split_engine.h"

#include <algorithm>
#include <charconv>
#include <future>

#include "weft/hardware/topology.h"

namespace weft {
namespace {

// 0 if the key is unset.
int DevicesIn(const Config& config, std::string_view key, const std::string& slice) {
  if (!config.IsSet(key)) return 0;
  int count = 0;
  const char* end = slice.data() + slice.size();
  const auto [stop, fault] = std::from_chars(slice.data() + (slice.find('=') + 1), end, count);
  if (fault == std::errc() && stop == end && count > 0 && count <= 1 << 16) return count;
  try {
    return FindTopology(slice).devices();
  } catch (const UsageError&) {
    Fail<UsageError>("{} is {}, and takes a number of devices, or a name such as cpu=2, h100-8 or v5e-16", key, slice);
  }
}

// The reader is left alone while a step of it is under way, so nothing needs a lock.
class SplitEngine final : public Engine {
 public:
  SplitEngine(std::unique_ptr<Engine> reader, std::unique_ptr<Engine> generator)
      : reader_(std::move(reader)), generator_(std::move(generator)), read_(reader_->stats()) {}

  const Tokenizer& tokenizer() const override { return generator_->tokenizer(); }
  int64_t max_length() const override { return std::min(reader_->max_length(), generator_->max_length()); }
  std::vector<ServedAdapter> adapters() const override { return generator_->adapters(); }
  uint64_t Fingerprint() const override { return generator_->Fingerprint(); }

  void Check(const EngineRequest& request) const override {
    reader_->Check(request);
    generator_->Check(request);
  }

  int64_t Add(EngineRequest request) override {
    Check(request);
    request.max_tokens = std::min(request.max_tokens, max_length() + 1 - std::ssize(request.prompt));
    arrivals_[requests_] = std::move(request);
    return requests_++;
  }

  void Cancel(int64_t request) override {
    arrivals_.erase(request);
    if (const auto found = Find(reading_, request); found != reading_.end()) {
      departures_.push_back(found->first);
      reading_.erase(found);
    }
    if (const auto found = Find(generating_, request); found != generating_.end()) {
      generator_->Cancel(found->first);
      generating_.erase(found);
    }
  }

  void Reset() override {
    if (step_.valid()) step_.get();
    arrivals_.clear();
    departures_.clear();
    reading_.clear();
    generating_.clear();
    reader_->Reset();
    generator_->Reset();
    read_ = reader_->stats();
  }

  std::vector<EngineOutput> Step() override {
    std::vector<EngineOutput> outputs;
    if (step_.valid() && (generator_->idle() || step_.wait_for(std::chrono::seconds(0)) == std::future_status::ready)) {
      for (EngineOutput& output : step_.get()) HandOver(std::move(output), outputs);
    }
    if (!step_.valid()) StartReading();
    for (EngineOutput& output : generator_->Step()) {
      const auto job = generating_.extract(output.request);
      outputs.push_back(Tell(job.mapped(), std::move(output)));
      if (outputs.back().finish == Finish::kNotYet) generating_[job.key()] = std::move(job.mapped());
    }
    return outputs;
  }

  bool idle() const override {
    return arrivals_.empty() && departures_.empty() && reading_.empty() && generating_.empty();
  }

  EngineStats stats() const override {
    EngineStats sum = generator_->stats();
    for (int64_t EngineStats::* field :
         {&EngineStats::running, &EngineStats::waiting, &EngineStats::used_pages, &EngineStats::cached_pages,
          &EngineStats::free_pages, &EngineStats::steps, &EngineStats::preemptions}) {
      sum.*field += read_.*field;
    }
    sum.waiting += std::ssize(arrivals_);
    sum.prompt_tokens = read_.prompt_tokens;
    sum.cached_prompt_tokens = read_.cached_prompt_tokens;
    return sum;
  }

  std::vector<OpTime> Profile() const override {
    if (step_.valid()) step_.wait();
    std::vector<OpTime> times = reader_->Profile();
    std::ranges::copy(generator_->Profile(), std::back_inserter(times));
    return times;
  }

 private:
  struct Job {
    int64_t number;
    EngineRequest request;  // Until it is read.
    EngineOutput read;
  };
  using Jobs = std::map<int64_t, Job>;  // By their numbers in one of the engines.

  static Jobs::iterator Find(Jobs& jobs, int64_t number) {
    return std::ranges::find(jobs, number, [](const auto& entry) { return entry.second.number; });
  }

  // What reading the prompt gave goes out with the first output.
  static EngineOutput Tell(Job& job, EngineOutput output) {
    output.request = job.number;
    output.cached_tokens = job.read.cached_tokens;
    output.prompt = std::exchange(job.read.prompt, {});
    output.prefill = std::exchange(job.read.prefill, {});
    return output;
  }

  // While a prompt's pages wait in the host's memory, no more are made.
  void StartReading() {
    for (const int64_t number : std::exchange(departures_, {})) reader_->Cancel(number);
    for (auto& [number, request] : std::exchange(arrivals_, {})) {
      EngineRequest prompt = request;
      prompt.max_tokens = 0;
      prompt.gives_prefill = true;
      reading_[reader_->Add(std::move(prompt))] = {number, std::move(request)};
    }
    read_ = reader_->stats();
    if (reader_->idle() || generator_->stats().waiting > 0) return;
    step_ = std::async(std::launch::async, [this] { return reader_->Step(); });
  }

  void HandOver(EngineOutput read, std::vector<EngineOutput>& outputs) {
    const auto entry = reading_.extract(read.request);
    if (entry.empty()) return;  // It was cancelled during the step.
    Job& job = entry.mapped();
    EngineRequest request = std::exchange(job.request, {});
    request.prefill = std::exchange(request.gives_prefill, false) ? read.prefill : std::exchange(read.prefill, {});
    request.prompt_log_probs = false;
    if (read.finish == Finish::kError || request.max_tokens == 0) {
      read.request = job.number;
      outputs.push_back(std::move(read));
      return;
    }
    job.read = std::move(read);
    generating_[generator_->Add(std::move(request))] = std::move(job);
  }

  std::unique_ptr<Engine> reader_, generator_;
  EngineStats read_;  // The reader's, between its steps.
  int64_t requests_ = 0;
  std::map<int64_t, EngineRequest> arrivals_;
  std::vector<int64_t> departures_;
  Jobs reading_, generating_;
  std::future<std::vector<EngineOutput>> step_;  // The last, so that it ends before the reader does.
};

}  // namespace

int DevicesOfSlices(const Config& c) {
  const int reading = DevicesIn(c, "prefill_slice", c.prefill_slice);
  const int generating = DevicesIn(c, "generate_slice", c.generate_slice);
  return reading > 0 && generating > 0 ? reading + generating : 0;
}

std::pair<int, int> SlicesOf(const Config& c, int devices) {
  int reading = DevicesIn(c, "prefill_slice", c.prefill_slice);
  int generating = DevicesIn(c, "generate_slice", c.generate_slice);
  if (reading == 0) reading = std::max(generating > 0 ? devices - generating : devices / 2, 1);
  if (generating == 0) generating = std::max(devices - reading, 1);
  Require<UsageError>(reading + generating <= devices,
                      "prefill_slice and generate_slice need {0} + {1} devices, and there are {2}. On a CPU, "
                      "devices={3} gives that many",
                      reading, generating, devices, reading + generating);
  return {reading, generating};
}

std::unique_ptr<Engine> MakeSplitEngine(std::unique_ptr<Engine> reader, std::unique_ptr<Engine> generator) {
  return std::make_unique<SplitEngine>(std::move(reader), std::move(generator));
}

}  // namespace weft
