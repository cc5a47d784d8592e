#include "weft/inference/decoder.h"

#include <algorithm>

#include "weft/graph/ops/layout.h"
#include "weft/models/model.h"
#include "weft/nn/paging.h"
#include "weft/quant/quantize.h"

namespace weft {
namespace {

constexpr size_t kChunk = 512;  // Bounds the activations of a long prompt.

// Parameters: the tokens, where they start, the cache, the weights. Results: the last token's logits, the cache.
Function Trace(const Config& config, Variables& variables, int64_t length, int64_t capacity) {
  const Tensor tokens = Parameter({kI32, {1, length}});
  const Tensor start = Parameter({kI32});
  Paging paging{start, length, capacity};
  Head head = Quantize(config, variables, TraceModel(config, variables, Pass::OverPages(paging), tokens));
  head.hidden = Slice(head.hidden, 1, length - 1, length);
  Function function{{tokens, start}, {Logits(head)}};
  for (const State& state : variables.states) {
    function.parameters.push_back(state.parameter);
    function.results.push_back(state.next);
  }
  for (const Weight& weight : variables.weights) function.parameters.push_back(weight.parameter);
  return function;
}

}  // namespace

Decoder::Decoder(Config config, const NamedArrays& weights, Backend& backend, int64_t capacity)
    : config_(std::move(config)), backend_(backend), capacity_(capacity) {
  for (const auto& [name, weight] : weights) weights_[name] = backend.Share(weight);
}

int64_t Decoder::MemoryNeeded(const Config& config, int64_t capacity) {
  Variables variables;
  int64_t bytes = 0;
  for (const Tensor& parameter : Trace(config, variables, 1, capacity).parameters) bytes += parameter.type().bytes();
  return bytes;
}

Decoder::Stage& Decoder::StageFor(int64_t length) {
  Stage& stage = stages_[length];
  if (stage.executable) return stage;
  Variables variables;
  const Function function = Trace(config_, variables, length, capacity_);
  stage.tokens = Array(kI32, {1, length});
  stage.arguments = {backend_.Share(stage.tokens), backend_.Share(start_)};
  stage.results = {backend_.Zeros(function.results[0].type())};
  std::vector<Donation> donations;
  for (int i = 0; i < std::ssize(variables.states); ++i) {
    const Tensor& state = variables.states[i].parameter;
    if (i == std::ssize(cache_)) cache_.push_back(backend_.Zeros(state.type()));
    donations.push_back({1 + i, 2 + i});
    stage.arguments.push_back(cache_[i]);
    stage.results.push_back(cache_[i]);
  }
  for (const Weight& weight : variables.weights) stage.arguments.push_back(weights_.at(weight.name));
  stage.executable = backend_.Compile(function, {.donations = donations, .name = "decode"});
  return stage;
}

std::span<const float> Decoder::Feed(std::span<const int32_t> tokens) {
  Require(filled_ + std::ssize(tokens) <= capacity_, "the cache holds only {} tokens", capacity_);
  for (const int32_t token : tokens) {
    Require(token >= 0 && token < config_.vocab_size,
            "token {} is past vocab_size={}: the tokenizer is not this model's", token, config_.vocab_size);
  }
  while (!tokens.empty()) {
    const auto chunk = tokens.first(std::min(tokens.size(), kChunk));
    Stage& stage = StageFor(std::ssize(chunk));
    std::ranges::copy(chunk, stage.tokens.ints().begin());
    start_.Set(0, static_cast<double>(filled_));
    stage.arguments[0]->Write(0, stage.tokens);
    stage.arguments[1]->Write(0, start_);
    stage.executable->Run(stage.arguments, stage.results);
    logits_ = stage.results[0]->Read();
    filled_ += std::ssize(chunk);
    tokens = tokens.subspan(chunk.size());
  }
  return logits_.floats();
}

}  // namespace weft
