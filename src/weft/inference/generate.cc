#include "weft/inference/generate.h"

#include <algorithm>
#include <chrono>

#include "weft/base/log.h"
#include "weft/base/memory.h"
#include "weft/base/random.h"
#include "weft/hardware/open.h"
#include "weft/inference/decoder.h"
#include "weft/inference/sampler.h"
#include "weft/models/model.h"

namespace weft {
namespace {

SamplerOptions SamplingOf(const Config& c) {
  const std::string& strategy = c.decode_sampling_strategy;
  const SamplerOptions options{
      .greedy = strategy == "greedy",
      .temperature = c.decode_sampling_temperature,
      .top_k = strategy == "topk" || strategy == "composite" ? c.decode_sampling_top_k : 0,
      .nucleus_p = strategy == "nucleus" || strategy == "composite" ? c.decode_sampling_nucleus_p : 1};
  const auto note_unused = [&](std::string_view key, bool used) {
    if (!used && c.IsSet(key)) Log("note: {} has no effect with decode_sampling_strategy={}", key, strategy);
  };
  note_unused("decode_sampling_temperature", !options.greedy);
  note_unused("decode_sampling_top_k", options.top_k == c.decode_sampling_top_k);
  note_unused("decode_sampling_nucleus_p", options.nucleus_p == c.decode_sampling_nucleus_p);
  return options;
}

std::vector<int32_t> EncodePrompt(const Config& config, const Tokenizer& tokenizer) {
  std::vector<int32_t> ids = tokenizer.Encode(config.prompt);
  const std::optional<int32_t> bos = tokenizer.bos();
  if (config.add_bos && bos && (ids.empty() || ids[0] != *bos)) ids.insert(ids.begin(), *bos);
  if (const std::optional<int32_t> eos = tokenizer.eos(); ids.empty() && eos) ids = {*eos};
  Require<UsageError>(!ids.empty(), "prompt is empty, and the tokenizer has no token to start from: give some text");
  Require<UsageError>(std::ssize(ids) <= config.max_target_length,
                      "prompt has {} tokens, and max_target_length is {}. Shorten the one or raise the other",
                      ids.size(), config.max_target_length);
  return ids;
}

// Past the length that it was trained on a model rambles, so only a user who asks is taken there.
int64_t TokensToMake(const Config& config, int64_t prompt) {
  const int64_t room = config.max_target_length + 1 - prompt;
  if (config.max_new_tokens <= room) return config.max_new_tokens;
  if (!config.IsSet("max_new_tokens")) return room;
  Log("warning: after {} new tokens the text is longer than max_target_length={}, and may lose its way", room,
      config.max_target_length);
  return config.max_new_tokens;
}

}  // namespace

void Generate(const Config& config, const Pretrained& model, const std::function<void(std::string_view)>& emit) {
  const Tokenizer tokenizer = TokenizerFor(config, model);
  const SamplerOptions sampling = SamplingOf(config);
  std::vector<int32_t> next = EncodePrompt(config, tokenizer);
  const int64_t limit = TokensToMake(config, std::ssize(next));
  const int64_t capacity = std::ssize(next) + limit - 1;
  const int64_t needed = Decoder::MemoryNeeded(config, capacity);
  Require(needed <= AvailableMemory(),
          "the weights and the cache need {} of memory, and {} is free. Lower max_new_tokens, or set "
          "weight_dtype=bfloat16",
          DescribeBytes(needed), DescribeBytes(AvailableMemory()));

  const NamedArrays weights = AllocateWeights(ModelWeights(config));
  model.LoadWeights(config, weights);
  const auto backend = OpenOneDevice(config);
  Log("Decoding {} on {}", model.Describe(), backend->Describe());
  Decoder decoder(config, weights, *backend, capacity);

  const auto start = std::chrono::steady_clock::now();
  const std::vector<int32_t> eos = EosIds(config, tokenizer);
  const Random random(config.decode_seed);
  StreamDecoder text(tokenizer, config.prompt.empty() ? Place::kStart : Place::kMidText);
  emit(config.prompt);
  int64_t made = 0;
  for (; made < limit; ++made) {
    const auto known = decoder.Feed(next).first(std::min(config.vocab_size, tokenizer.size()));  // Not a padded row.
    next = {Sample(known, sampling, random.Uniform(made))};
    if (std::ranges::count(eos, next[0]) > 0) break;
    emit(text.Push(next[0]));
  }
  emit(text.Finish() + '\n');
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  const char* reason = limit == config.max_new_tokens ? "max_new_tokens" : "max_target_length";
  Log("{} new tokens in {:.2f} s; stopped at {}", made, took.count(), made < limit ? "the end of the text" : reason);
}

}  // namespace weft
