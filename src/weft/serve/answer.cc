#include "weft/serve/answer.h"

#include <algorithm>
#include <ctime>
#include <nlohmann/json.hpp>
#include <random>

#include "weft/base/text.h"
#include "weft/serve/fields.h"

namespace weft {
namespace {

constexpr int kCallIdLetters = 9;  // Mistral's template takes no other length.

std::string AnyLetters(int count) {
  constexpr std::string_view kLetters = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  std::random_device device;
  std::string text(count, ' ');
  for (char& letter : text) letter = kLetters[device() % kLetters.size()];
  return text;
}

Json TextOrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

// JSON has no infinity, and OpenAI writes this for it.
float Finite(float log_prob) { return std::max(log_prob, -9999.0f); }

// A token that is not whole characters is spelled as OpenAI does, which keeps such tokens apart.
std::string Spell(std::string_view bytes) {
  if (ScanUtf8(bytes).valid == bytes.size()) return std::string(bytes);
  std::string text = "bytes:";
  for (const unsigned char byte : bytes) text += fmt::format("\\x{:02x}", byte);
  return text;
}

Json ChatToken(std::string_view bytes, float log_prob) {
  return {{"token", Spell(bytes)},
          {"logprob", Finite(log_prob)},
          {"bytes", std::vector<uint8_t>(bytes.begin(), bytes.end())}};
}

Json ChatLogProbs(const EngineOutput& output, const Tokenizer& tokenizer) {
  Json content = Json::array();
  for (const ScoredToken& token : output.tokens) {
    if (output.finish == Finish::kStopToken && &token == &output.tokens.back()) break;
    Json entry = ChatToken(tokenizer.Bytes(token.id), token.log_prob);
    Json& top = entry["top_logprobs"] = Json::array();
    for (const Candidate& other : token.top) top.push_back(ChatToken(tokenizer.Bytes(other.id), other.log_prob));
    content.push_back(std::move(entry));
  }
  Json log_probs{{"refusal", nullptr}};
  log_probs["content"] = std::move(content);
  return log_probs;
}

Json Reason(Finish finish, bool calls = false) {
  if (finish == Finish::kNotYet) return nullptr;
  return finish == Finish::kLength ? "length" : calls ? "tool_calls" : "stop";
}

}  // namespace

Answer::Answer(Order order, Tokenizer tokenizer)
    : order_(std::move(order)),
      tokenizer_(std::move(tokenizer)),
      id_((order_.chat ? "chatcmpl-" : "cmpl-") + AnyLetters(24)),
      created_(std::time(nullptr)) {
  for (const EngineRequest& completion : order_.completions) {
    choices_.push_back({.whole = {.request = std::ssize(choices_)},
                        .decoder = StreamDecoder(tokenizer_, completion.place),
                        .offset = static_cast<int64_t>(CountCharacters(order_.PromptOf(choices_.size()).text)),
                        .calls = ToolCallReader(order_.tools)});
  }
}

void Answer::Add(EngineOutput output) {
  EngineOutput& whole = choices_[output.request].whole;
  std::ranges::move(output.prompt, std::back_inserter(whole.prompt));
  std::ranges::move(output.tokens, std::back_inserter(whole.tokens));
  whole.text += output.text;
  whole.finish = output.finish;
  whole.cached_tokens = std::max(whole.cached_tokens, output.cached_tokens);
}

std::string Answer::Body() {
  Json choices = Json::array();
  for (const Choice& choice : choices_) choices.push_back(Next(choice.whole));
  Json body = Envelope(std::move(choices));
  body["usage"] = Usage();
  return JsonText(body);
}

std::string Answer::Events(const EngineOutput& output) {
  return Event(JsonText(Envelope(Json::array({Next(output)}))));
}

std::string Answer::LastEvents() const {
  Json chunk = Envelope(Json::array());
  chunk["usage"] = Usage();
  return (order_.stream_usage ? Event(JsonText(chunk)) : "") + Event("[DONE]");
}

int64_t Answer::prompt_tokens() const {
  int64_t tokens = 0;
  for (const Order::Prompt& prompt : order_.prompts) tokens += std::ssize(prompt.ids);
  return tokens;
}

// A whole choice has the form of a streamed one that comes in one piece.
Json Answer::Next(const EngineOutput& output) {
  Choice& choice = choices_[output.request];
  Json piece = order_.chat ? NextMessage(output) : NextText(output);
  choice.started = true;
  choice.cached_tokens = std::max(choice.cached_tokens, output.cached_tokens);
  new_tokens_ += std::ssize(output.tokens);
  return piece;
}

Json Answer::NextText(const EngineOutput& output) {
  const bool with_prompt = order_.echo && !choices_[output.request].started;
  return {{"index", output.request},
          {"text", (with_prompt ? order_.PromptOf(output.request).text : "") + output.text},
          {"logprobs", order_.completions[output.request].log_probs ? TextLogProbs(output, with_prompt) : Json()},
          {"finish_reason", Reason(output.finish)}};
}

Json Answer::NextMessage(const EngineOutput& output) {
  Choice& choice = choices_[output.request];
  std::string content = choice.calls.Push(output.text);
  ToolCallReader::Rest rest = output.finish == Finish::kNotYet ? ToolCallReader::Rest() : choice.calls.Finish();
  content += rest.content;
  if (!order_.parallel_calls && rest.calls.size() > 1) rest.calls.resize(1);

  Json message = Json::object();
  if (!choice.started) message["role"] = "assistant";
  message["content"] = rest.calls.empty() ? Json(content) : TextOrNull(content);
  for (const ToolCall& call : rest.calls) {
    Json entry{{"id", AnyLetters(kCallIdLetters)},
               {"type", "function"},
               {"function", {{"name", call.name}, {"arguments", call.arguments}}}};
    if (order_.stream) entry["index"] = message["tool_calls"].size();
    message["tool_calls"].push_back(std::move(entry));
  }
  return {{"index", output.request},
          {order_.stream ? "delta" : "message", std::move(message)},
          {"logprobs", order_.completions[output.request].log_probs ? ChatLogProbs(output, tokenizer_) : Json()},
          {"finish_reason", Reason(output.finish, !rest.calls.empty())}};
}

// Offsets count characters from the start of the prompt, whether or not it is echoed.
Json Answer::TextLogProbs(const EngineOutput& output, bool with_prompt) {
  Json tokens = Json::array(), log_probs = Json::array(), tops = Json::array(), offsets = Json::array();
  const auto place = [&](int32_t id, StreamDecoder& decoder, int64_t& offset, bool in_text = true) {
    tokens.push_back(Spell(tokenizer_.Bytes(id)));
    offsets.push_back(offset);
    if (in_text) offset += static_cast<int64_t>(CountCharacters(decoder.Push(id)));
  };
  const auto score = [&](const ScoredToken& token) {
    log_probs.push_back(Finite(token.log_prob));
    Json& top = tops.emplace_back(Json::object());
    // Of two tokens that are spelled alike, the likelier stays.
    for (const Candidate& other : token.top) top.emplace(Spell(tokenizer_.Bytes(other.id)), Finite(other.log_prob));
    top.emplace(Spell(tokenizer_.Bytes(token.id)), Finite(token.log_prob));
  };
  if (with_prompt) {
    const Order::Prompt& prompt = order_.PromptOf(output.request);
    StreamDecoder decoder(tokenizer_);
    int64_t offset = 0;
    for (size_t i = 0; i < prompt.ids.size(); ++i) place(prompt.ids[i], decoder, offset, i > 0 || !prompt.added_start);
    log_probs.push_back(nullptr);  // Nothing predicts the first token.
    tops.push_back(nullptr);
    for (const ScoredToken& token : output.prompt) score(token);
  }
  Choice& choice = choices_[output.request];
  for (const ScoredToken& token : output.tokens) {
    place(token.id, choice.decoder, choice.offset);
    score(token);
  }
  return {{"tokens", std::move(tokens)},
          {"token_logprobs", std::move(log_probs)},
          {"top_logprobs", std::move(tops)},
          {"text_offset", std::move(offsets)}};
}

Json Answer::Envelope(Json choices) const {
  const char* chat_object = order_.stream ? "chat.completion.chunk" : "chat.completion";
  return {{"id", id_},
          {"object", order_.chat ? chat_object : "text_completion"},
          {"created", created_},
          {"model", order_.model},
          {"choices", std::move(choices)},
          {"usage", nullptr}};
}

// A prompt counts once, however many choices it has.
Json Answer::Usage() const {
  int64_t cached = 0;
  for (size_t i = 0; i < choices_.size(); i += choices_.size() / order_.prompts.size()) {
    cached += choices_[i].cached_tokens;
  }
  return {{"prompt_tokens", prompt_tokens()},
          {"completion_tokens", new_tokens_},
          {"total_tokens", prompt_tokens() + new_tokens_},
          {"prompt_tokens_details", {{"cached_tokens", cached}}}};
}

std::string ErrorBody(const ApiError& error) {
  const char* type = error.status >= 500   ? "server_error"
                     : error.status == 429 ? "rate_limit_error"
                                           : "invalid_request_error";
  return JsonText({{"error",
                    {{"message", error.what()},
                     {"type", type},
                     {"param", TextOrNull(error.param)},
                     {"code", TextOrNull(error.code)}}}});
}

std::string ModelBody(const std::string& name, int64_t created, int64_t context) {
  return JsonText(
      {{"id", name}, {"object", "model"}, {"created", created}, {"owned_by", "weft"}, {"max_model_len", context}});
}

}  // namespace weft
