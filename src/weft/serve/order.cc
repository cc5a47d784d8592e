#include "weft/serve/order.h"

#include <fmt/ranges.h>

#include <charconv>
#include <nlohmann/json.hpp>
#include <random>
#include <ranges>

#include "weft/base/log.h"
#include "weft/base/random.h"
#include "weft/inference/prompt.h"
#include "weft/inference/prompt_media.h"
#include "weft/media/placeholders.h"
#include "weft/serve/api_error.h"
#include "weft/serve/conversation.h"

namespace weft {
namespace {

constexpr int64_t kUnset = -1;
constexpr int64_t kCompletionTokens = 16;  // OpenAI's default.
constexpr int64_t kMostTopLogProbs = 20;
constexpr int64_t kMostLogProbs = 1 << 21;  // In one answer, which is held in memory.
constexpr size_t kMostStops = 64;
constexpr size_t kMostStopBytes = 1024;

Json ParseBody(std::string_view body) {
  try {
    Json json = ParseJson(body);
    Require(json.is_object(), "it is not a JSON object");
    return json;
  } catch (const Error& error) {
    throw ApiError(400, fmt::format("the request cannot be read: {}", error.what()), {}, "invalid_json");
  }
}

// These arrays can be long, so an item gets a name only if it is at fault.
std::vector<int32_t> IdsOf(const Field& field, const Tokenizer& tokenizer) {
  RequireOf(field.name, field.value.is_array(), "must be an array of token ids");
  std::vector<int32_t> ids;
  for (const Json& id : field.value) {
    RequireOf(field.name, id.is_number_unsigned() && id.get<uint64_t>() < static_cast<uint64_t>(tokenizer.size()),
              "must hold token ids from 0 to {}, and its item {} is not one", tokenizer.size() - 1, ids.size());
    ids.push_back(id.get<int32_t>());
  }
  return ids;
}

Order::Prompt PromptOf(const Field& field, const Config& config, const Tokenizer& tokenizer) {
  if (!field.value.is_string()) {
    RequireOf(field.name, field.value.is_array(), "must be a string or an array of token ids");
    std::vector<int32_t> ids = IdsOf(field, tokenizer);
    return {.text = tokenizer.Decode(ids), .ids = std::move(ids)};
  }
  Order::Prompt prompt{.text = field.AsText(), .ids = tokenizer.Encode(field.AsText())};
  const std::optional<int32_t> start = StartOfPrompt(config, tokenizer, prompt.ids);
  if (start) prompt.ids.insert(prompt.ids.begin(), *start);
  prompt.added_start = start.has_value();
  return prompt;
}

void TakeSampling(Fields& fields, const Tokenizer& tokenizer, SamplingOptions& sampling) {
  if (const auto field = fields.Take("temperature")) sampling.temperature = field->AsNumber(0, 2);
  if (const auto field = fields.Take("top_p")) sampling.nucleus_p = field->AsNumber(0, 1);
  if (const auto field = fields.Take("top_k")) sampling.top_k = std::max<int64_t>(field->AsInteger(-1, INT32_MAX), 0);
  if (const auto field = fields.Take("presence_penalty")) sampling.presence_penalty = field->AsNumber(-2, 2);
  if (const auto field = fields.Take("frequency_penalty")) sampling.frequency_penalty = field->AsNumber(-2, 2);
  if (const auto field = fields.Take("repetition_penalty")) sampling.repetition_penalty = field->AsNumber(0.01, 100);
  fields.TakeNeutral("min_p", "[0]");
  const std::optional<Field> biases = fields.Take("logit_bias");
  if (!biases) return;
  RequireOf(biases->name, biases->value.is_object(), "must be an object");
  for (const auto& bias : biases->value.items()) {
    const std::string& key = bias.key();
    int32_t id = -1;
    const char* end = std::from_chars(key.data(), key.data() + key.size(), id).ptr;
    RequireOf(biases->name, end == key.data() + key.size() && id >= 0 && id < tokenizer.size(),
              "must have token ids from 0 to {} as its keys", tokenizer.size() - 1);
    sampling.logit_bias.emplace_back(id, Field{bias.value(), fmt::format("logit_bias.{}", id)}.AsNumber(-100, 100));
  }
}

void TakeStops(Fields& fields, const Tokenizer& tokenizer, EngineRequest& request) {
  if (const auto stops = fields.Take("stop")) {
    request.stop_strings.clear();
    for (const Field& stop : stops->value.is_array() ? stops->Items(kMostStops) : std::vector{*stops}) {
      RequireOf(stop.name, stop.AsText().size() <= kMostStopBytes, "is longer than {} bytes", kMostStopBytes);
      if (!stop.AsText().empty()) request.stop_strings.push_back(stop.AsText());
    }
  }
  if (const auto ids = fields.Take("stop_token_ids")) {
    RequireOf(ids->name, ids->value.size() <= kMostStops, "may have {} items", kMostStops);
    request.stop_ids = IdsOf(*ids, tokenizer);
  }
  request.ignore_eos = fields.Flag("ignore_eos");
}

void TakeStream(Fields& fields, Order& order) {
  order.stream = fields.Flag("stream");
  const std::optional<Field> field = fields.Take("stream_options");
  if (!field) return;
  Fields options(*field);
  order.stream_usage = options.Flag("include_usage");
  options.TakeNeutral("include_obfuscation", "[false]");
  options.Finish();
}

uint64_t AnySeed() {
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

}  // namespace

OrderReader::OrderReader(Config config, const Engine& engine) : config_(std::move(config)), engine_(engine) {
  if (!config_.IsSet("decode_sampling_strategy")) config_.Choose("decode_sampling_strategy", "weighted");  // As OpenAI.
  models_.push_back(config_.served_model_name);
  for (const ServedAdapter& adapter : engine.adapters() | std::views::drop(1)) models_.push_back(adapter.name);
  defaults_ = RequestOf(config_);
  defaults_.sampling.tempered_nucleus = true;
  try {
    template_.emplace(engine.tokenizer(), config_);
  } catch (const Error& error) {
    if (config_.IsSet("chat_template") || config_.IsSet("chat_template_path")) throw;
    why_no_template_ = error.what();
    Log("note: /v1/chat/completions is off: {}", why_no_template_);
  }
}

Order OrderReader::ReadCompletion(std::string_view body) const {
  const Json json = ParseBody(body);
  Fields fields({json, ""});
  Order order{.echo = fields.Flag("echo")};
  const Field prompt = fields.Need("prompt");
  const bool batch = prompt.value.is_array() && !prompt.value.empty() && !prompt.value[0].is_number();
  for (const Field& item : batch ? prompt.Items(config_.max_queued_requests) : std::vector{prompt}) {
    order.prompts.push_back(PromptOf(item, config_, engine_.tokenizer()));
  }
  EngineRequest request = defaults_;
  const std::optional<Field> top = fields.Take("logprobs");
  request.log_probs = top.has_value();
  request.prompt_log_probs = top && order.echo;
  request.top_log_probs = top ? top->AsInteger(0, kMostTopLogProbs) : 0;
  fields.TakeNeutral("suffix", R"([""])");
  TakeTheRest(fields, "prompt", std::move(request), order);
  return order;
}

Order OrderReader::ReadChat(std::string_view body) const {
  const Json json = ParseBody(body);
  Fields fields({json, ""});
  RequireOf("messages", template_.has_value(), "cannot be served: {}", why_no_template_);
  auto [conversation, tools, attachments] = TakeConversation(config_, fields);
  const auto render = [&](const Conversation& what) {
    try {
      return template_->Render(what).text;
    } catch (const Error& error) {
      throw ApiError(400, error.what(), "messages");
    }
  };
  const std::string text = render(conversation);
  conversation.tools.clear();
  RequireOf("tools", tools.empty() || text != render(conversation), "would be ignored by this model's chat template");
  EngineRequest request = defaults_;
  Order order{
      .prompts = {{.ids = attachments.empty() ? engine_.tokenizer().Encode(text) : Attach(text, attachments, request)}},
      .tools = std::move(tools),
      .chat = true,
      .parallel_calls = fields.Flag("parallel_tool_calls", true)};

  request.log_probs = fields.Flag("logprobs");
  const std::optional<Field> top = fields.Take("top_logprobs");
  request.top_log_probs = top ? top->AsInteger(0, kMostTopLogProbs) : 0;
  RequireOf("top_logprobs", request.log_probs || request.top_log_probs == 0, "needs logprobs to be true");
  fields.TakeNeutral("response_format", R"([{"type": "text"}])");
  fields.TakeNeutral("modalities", R"([["text"]])");
  fields.TakeNeutral("service_tier", R"(["auto", "default"])");
  fields.TakeNeutral("store", "[false]");
  fields.TakeNeutral("functions", "[[]]");
  fields.TakeNeutral("function_call", R"(["none"])");
  for (const char* key : {"audio", "moderation", "prediction", "prompt_cache_options", "prompt_cache_retention",
                          "reasoning_effort", "verbosity", "web_search_options"}) {
    fields.TakeNeutral(key);
  }
  for (const char* label : {"metadata", "prompt_cache_key", "safety_identifier"}) fields.Take(label);
  TakeTheRest(fields, "messages", std::move(request), order);
  return order;
}

// Gives the request its media, and returns the ids of the text with their tokens in it.
std::vector<int32_t> OrderReader::Attach(const std::string& text, std::span<const SentFile> attachments,
                                         EngineRequest& request) const {
  const auto read = [&](Detail detail) {
    std::vector<Medium> media;
    int64_t tokens = 0;
    for (const auto& [kind, name, bytes] : attachments) {
      try {
        tokens += media.emplace_back(DecodeMedium(config_, kind, bytes, name, detail)).tokens();
      } catch (const Error& error) {
        throw ApiError(400, error.what(), name);
      }
      RequireRoomFor("messages", tokens);
    }
    return media;
  };
  const std::scoped_lock lock(decoding_);
  read(Detail::kCounted);  // So that too much is refused at the cost of its headers.
  const std::vector<Medium> media = read(Detail::kWhole);
  try {
    std::vector<int32_t> ids = engine_.tokenizer().Encode(ExpandPlaceholders(config_, text, media));
    request.media = MediaOfPrompt(config_, engine_.tokenizer(), ids, media);
    return ids;
  } catch (const Error& error) {
    throw ApiError(400, error.what(), "messages");
  }
}

int64_t OrderReader::RequireModel(std::string_view name) const {
  if (const auto found = std::ranges::find(models_, name); found != models_.end()) return found - models_.begin();
  if (fmt::format("hf://{}", name) == models_[0]) return 0;
  throw ApiError(404, fmt::format("there is no such model here: this server has {}", fmt::join(models_, ", ")), "model",
                 "model_not_found");
}

// What both kinds of request have. `source` is the parameter that gave the prompts.
void OrderReader::TakeTheRest(Fields& fields, const char* source, EngineRequest request, Order& order) const {
  if (const auto model = fields.Take("model")) request.adapter = RequireModel(model->AsText());
  order.model = models_[request.adapter];
  TakeSampling(fields, engine_.tokenizer(), request.sampling);
  TakeStops(fields, engine_.tokenizer(), request);
  TakeStream(fields, order);
  const int64_t asked = TakeMostTokens(fields, order.chat);
  const std::optional<Field> seed = fields.Take("seed");
  const std::optional<Field> n = fields.Take("n");
  const int64_t each = n ? n->AsInteger(1, config_.max_queued_requests / std::ssize(order.prompts)) : 1;
  fields.TakeNeutral("best_of", fmt::format("[{}]", each));
  fields.Take("user");
  fields.Finish();

  int64_t log_probs = 0;
  for (const Order::Prompt& prompt : order.prompts) {
    request.prompt = prompt.ids;
    request.place = prompt.text.empty() ? Place::kStart : Place::kMidText;
    FitContext(source, asked, order.chat, request);
    log_probs += each * (request.max_tokens + (order.echo ? std::ssize(prompt.ids) : 0)) * (request.top_log_probs + 1);
    RequireOf("logprobs", !request.log_probs || log_probs <= kMostLogProbs,
              "could come to more than {} numbers. Ask for fewer, or lower max_tokens", kMostLogProbs);
    try {
      engine_.Check(request);
    } catch (const Error& error) {
      throw ApiError(400, error.what());
    }
    const uint64_t first = seed                           ? seed->AsInteger(INT64_MIN, INT64_MAX)
                           : config_.IsSet("decode_seed") ? defaults_.sampling.seed
                                                          : AnySeed();
    for (int64_t i = 0; i < each; ++i) {
      order.completions.emplace_back(request).sampling.seed = i == 0 ? first : Random(first).Bits(i);
    }
  }
}

int64_t OrderReader::TakeMostTokens(Fields& fields, bool chat) const {
  const std::optional<Field> old = fields.Take("max_tokens");
  const std::optional<Field> field = chat ? fields.Take("max_completion_tokens") : std::nullopt;
  RequireOf("max_tokens", !old || !field || old->value == field->value, "differs from max_completion_tokens: give one");
  return old || field ? (old ? *old : *field).AsInteger(chat ? 1 : 0, INT32_MAX) : kUnset;
}

void OrderReader::RequireRoomFor(const char* source, int64_t length) const {
  const int64_t context = engine_.max_length();
  const int64_t longest = config_.max_prompt_tokens > 0 ? std::min(config_.max_prompt_tokens, context) : context;
  if (length <= longest) return;
  throw ApiError(400, fmt::format("the prompt has {} tokens, and this server takes at most {}", length, longest),
                 source, "context_length_exceeded");
}

void OrderReader::FitContext(const char* source, int64_t asked, bool chat, EngineRequest& request) const {
  const int64_t length = std::ssize(request.prompt);
  const int64_t context = engine_.max_length();
  RequireOf(source, length > 0, "has no tokens");
  RequireRoomFor(source, length);
  const int64_t room = context + 1 - length;  // The last token is never read.
  if (asked > room) {
    throw ApiError(400,
                   fmt::format("max_tokens is {}, and after the prompt's {} tokens the context of {} has room for {}",
                               asked, length, context, room),
                   "max_tokens", "context_length_exceeded");
  }
  const int64_t usual = config_.IsSet("max_new_tokens") ? config_.max_new_tokens : chat ? room : kCompletionTokens;
  request.max_tokens = asked == kUnset ? std::min(usual, room) : asked;
}

}  // namespace weft
