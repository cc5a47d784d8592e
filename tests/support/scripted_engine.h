#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <thread>

#include "weft/base/error.h"
#include "weft/inference/engine.h"

namespace weft {

// An engine with no model, which answers every request with the same tokens, one a step, and then stops.
// Its public members may be used while another thread steps it.
class ScriptedEngine final : public Engine {
 public:
  static constexpr float kLogProb = -0.5f;

  explicit ScriptedEngine(Tokenizer tokenizer, int64_t max_length = 200)
      : tokenizer_(std::move(tokenizer)), max_length_(max_length) {}

  void Say(std::string_view text) { Say(tokenizer_.Encode(text)); }
  void Say(std::vector<int32_t> ids) {
    const std::scoped_lock lock(mutex_);
    script_ = std::move(ids);
  }

  std::vector<EngineRequest> added() const {
    const std::scoped_lock lock(mutex_);
    return added_;
  }

  enum class Mode { kRunning, kStuck, kFailingRequests, kBroken };
  std::atomic<Mode> mode = Mode::kRunning;

  const Tokenizer& tokenizer() const override { return tokenizer_; }
  int64_t max_length() const override { return max_length_; }
  void Check(const EngineRequest& /*request*/) const override {}

  int64_t Add(EngineRequest request) override {
    const std::scoped_lock lock(mutex_);
    running_.emplace(added_.size(), Running{StreamDecoder(tokenizer_)});
    added_.push_back(std::move(request));
    return std::ssize(added_) - 1;
  }

  void Cancel(int64_t request) override { running_.erase(request); }
  void Reset() override { running_.clear(); }

  std::vector<EngineOutput> Step() override {
    Require(mode != Mode::kBroken, "the device is gone");
    if (mode == Mode::kStuck) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      return {};
    }
    const std::scoped_lock lock(mutex_);
    std::vector<EngineOutput> outputs;
    for (auto& [number, running] : running_) outputs.push_back(Advance(number, running));
    for (const EngineOutput& output : outputs) {
      if (output.finish != Finish::kNotYet) running_.erase(output.request);
    }
    return outputs;
  }

  bool idle() const override { return running_.empty(); }
  EngineStats stats() const override { return {.running = std::ssize(running_)}; }

 private:
  struct Running {
    StreamDecoder text;
    int64_t made = 0;
  };

  EngineOutput Advance(int64_t number, Running& running) const {
    const EngineRequest& request = added_[number];
    EngineOutput output{.request = number};
    if (mode == Mode::kFailingRequests) return {.request = number, .finish = Finish::kError, .error = "a NaN"};
    const auto scored = [&](int32_t id) {
      ScoredToken token{id, kLogProb};
      for (int32_t i = 0; i < request.top_log_probs; ++i) token.top.push_back({i, -0.25f * static_cast<float>(i + 1)});
      return token;
    };
    for (size_t i = 1; running.made == 0 && request.prompt_log_probs && i < request.prompt.size(); ++i) {
      output.prompt.push_back(scored(request.prompt[i]));
    }
    if (running.made < request.max_tokens && running.made >= std::ssize(script_)) {
      output.tokens = {scored(*tokenizer_.eos())};
      output.finish = Finish::kStopToken;
    } else {
      if (request.max_tokens > 0) {
        output.tokens = {scored(script_[running.made])};
        output.text = running.text.Push(script_[running.made++]);
      }
      if (running.made == request.max_tokens) output.finish = Finish::kLength;
    }
    if (output.finish != Finish::kNotYet) output.text += running.text.Finish();
    return output;
  }

  const Tokenizer tokenizer_;
  const int64_t max_length_;
  std::map<int64_t, Running> running_;
  mutable std::mutex mutex_;
  std::vector<int32_t> script_;
  std::vector<EngineRequest> added_;
};

}  // namespace weft
