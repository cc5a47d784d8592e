#include "weft/inference/generate.h"

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>

#include "weft/base/log.h"
#include "weft/chat/chat_template.h"
#include "weft/cluster/agree.h"
#include "weft/cluster/output.h"
#include "weft/inference/prefill_store.h"
#include "weft/inference/prompt.h"
#include "weft/inference/prompt_media.h"
#include "weft/inference/prompts_file.h"
#include "weft/media/placeholders.h"

namespace weft {
namespace {

void NoteUnused(const Config& c, const SamplingOptions& options) {
  const auto note = [&](std::string_view key, bool used) {
    if (used || !c.IsSet(key)) return;
    Log("note: {} has no effect with decode_sampling_strategy={}", key, c.decode_sampling_strategy);
  };
  note("decode_sampling_temperature", options.temperature > 0);
  note("decode_sampling_top_k", options.top_k == c.decode_sampling_top_k);
  note("decode_sampling_nucleus_p", options.nucleus_p == c.decode_sampling_nucleus_p);
}

std::vector<int32_t> EncodePrompt(const Config& config, const Tokenizer& tokenizer,
                                  const std::optional<ChatTemplate>& chat, const Prompt& prompt,
                                  std::span<const Medium> media) {
  std::string text = WithMediaFirst(config, prompt.text, media);
  if (chat) text = AsChat(config, *chat, text);
  try {
    text = ExpandPlaceholders(config, text, media);
  } catch (const Error& error) {
    Fail<UsageError>("{}: {}", prompt.where, error.what());
  }
  std::vector<int32_t> ids = tokenizer.Encode(text);
  const std::optional<int32_t> start = chat ? std::nullopt : StartOfPrompt(config, tokenizer, ids);
  if (start) ids.insert(ids.begin(), *start);
  Require<UsageError>(!ids.empty(), "{} is empty, and the tokenizer has no token to start from: give some text",
                      prompt.where);
  Require<UsageError>(std::ssize(ids) <= config.max_target_length,
                      "{} has {} tokens, and max_target_length is {}. Shorten the one or raise the other", prompt.where,
                      ids.size(), config.max_target_length);
  return ids;
}

// Past the length that it was trained on a model rambles, so only a user who asks is taken there.
int64_t ContextFor(const Config& config, int64_t prompt) {
  const int64_t needed = prompt + config.max_new_tokens - 1;
  if (needed <= config.max_target_length) return needed;
  if (!config.IsSet("max_new_tokens")) return config.max_target_length;
  Log("warning: after {} new tokens the text is longer than max_target_length={}, and may lose its way",
      config.max_target_length + 1 - prompt, config.max_target_length);
  return needed;
}

std::string JsonLine(const Prompt& prompt, const EngineOutput& result, bool log_probs) {
  nlohmann::ordered_json line{{"prompt", prompt.text},
                              {"text", result.text},
                              {"finish_reason", result.finish == Finish::kLength ? "length" : "stop"}};
  for (const ScoredToken& token : result.tokens) {
    line["tokens"].push_back(token.id);
    if (log_probs) line["log_probs"].push_back(token.log_prob);
  }
  return line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

std::string_view WhereItStopped(const EngineOutput& result, int64_t max_new_tokens) {
  if (result.finish == Finish::kStopToken) return "the end of the text";
  if (result.finish == Finish::kStopString) return "one of decode_stop_strings";
  return std::ssize(result.tokens) == max_new_tokens ? "max_new_tokens" : "max_target_length";
}

}  // namespace

std::string AsChat(const Config& config, const ChatTemplate& chat, const std::string& text) {
  nlohmann::ordered_json messages;
  if (!config.system_prompt.empty()) messages.push_back({{"role", "system"}, {"content", config.system_prompt}});
  messages.push_back({{"role", "user"}, {"content", text}});
  return chat.Render({messages.dump()}).text;
}

Strings Generate(Config config, const Pretrained& model, const std::function<void(std::string_view)>& emit) {
  const bool from_file = !config.prompts_file.empty();
  Require<UsageError>(!from_file || !config.IsSet("prompt"), "prompt and prompts_file are both set. Leave one out");
  std::vector<Prompt> prompts{{config.prompt, "prompt"}};
  if (from_file) prompts = ReadPrompts(config.prompts_file);
  const Tokenizer tokenizer = TokenizerFor(config, model);
  Require<UsageError>(!config.load_from_prefill_dir || !config.prefill_cache_dir.empty(),
                      "load_from_prefill_dir needs prefill_cache_dir");
  const std::vector<Medium> media = LoadPromptMedia(config);
  if (!media.empty() && !config.IsSet("use_chat_template") && ChatTemplate::Exists(tokenizer, config)) {
    config.use_chat_template = true;  // As in MaxText.
    Log("note: a prompt with media goes through the chat template, unless use_chat_template=false");
  }
  const auto chat = config.use_chat_template ? std::optional(ChatTemplate(tokenizer, config)) : std::nullopt;
  std::vector requests(prompts.size(), RequestOf(config));
  NoteUnused(config, requests[0].sampling);
  int64_t longest = 0;
  for (size_t i = 0; i < prompts.size(); ++i) {
    requests[i].prompt = EncodePrompt(config, tokenizer, chat, prompts[i], media);
    requests[i].media = MediaOfPrompt(config, tokenizer, requests[i].prompt, media);
    requests[i].place = chat || prompts[i].text.empty() ? Place::kStart : Place::kMidText;
    requests[i].sampling.seed += i;
    longest = std::max<int64_t>(longest, std::ssize(requests[i].prompt));
  }

  config.max_target_length = ContextFor(config, longest);
  config.max_concurrent_decodes = std::min<int64_t>(config.max_concurrent_decodes, std::ssize(prompts));
  const auto engine = OpenEngine(config, model, tokenizer);
  Require(engine->max_length() == config.max_target_length,
          "the KV cache has room for {} tokens, and {} are needed. Lower max_new_tokens, raise pagedattn_num_pages, or "
          "free some memory",
          engine->max_length(), config.max_target_length);
  std::optional<PrefillStore> store;
  if (!config.prefill_cache_dir.empty()) store.emplace(config.prefill_cache_dir, *engine);
  for (size_t i = 0; i < prompts.size(); ++i) {
    EngineRequest request = requests[i];
    if (config.load_from_prefill_dir) request.prefill = store->Read(request, prompts[i].where);
    request.gives_prefill = store && !config.load_from_prefill_dir;
    engine->Add(std::move(request));
  }

  const auto start = std::chrono::steady_clock::now();
  const bool streams = !from_file && !config.return_log_prob;
  if (streams && !chat) emit(config.prompt);
  std::vector<EngineOutput> results(prompts.size());
  Strings texts;
  while (!engine->idle()) {
    for (const EngineOutput& output : engine->Step()) {
      Require(output.finish != Finish::kError, "{}", output.error);
      if (!output.prefill.empty() && cluster::IsFirst()) store->Write(requests[output.request], output.prefill);
      EngineOutput& result = results[output.request];
      result.tokens.insert(result.tokens.end(), output.tokens.begin(), output.tokens.end());
      result.text += output.text;
      result.finish = output.finish;
      if (streams) emit(output.text);
    }
    for (size_t i = texts.size(); i < results.size() && results[i].finish != Finish::kNotYet; ++i) {
      emit(streams ? "\n" : JsonLine(prompts[i], results[i], config.return_log_prob));
      texts.push_back(results[i].text);
    }
  }

  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  const EngineStats stats = engine->stats();
  if (config.load_from_prefill_dir) {
    cluster::LogAfterOutput(fmt::format("{} of {} prompt tokens came from {}", stats.cached_prompt_tokens,
                                        stats.prompt_tokens, config.prefill_cache_dir));
  }
  if (stats.drafted_tokens > 0) {
    cluster::LogAfterOutput(
        fmt::format("{} of {} guessed tokens were right", stats.accepted_tokens, stats.drafted_tokens));
  }
  const int64_t made = stats.generated_tokens - std::ranges::count(results, Finish::kStopToken, &EngineOutput::finish);
  const std::string end = from_file ? Counted(std::ssize(prompts), "prompt")
                                    : fmt::format("stopped at {}", WhereItStopped(results[0], config.max_new_tokens));
  cluster::LogAfterOutput(fmt::format("{} new tokens in {:.2f} s; {}", made, took.count(), end));
  return texts;
}

}  // namespace weft
