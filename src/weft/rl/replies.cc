#include "weft/rl/replies.h"

#include "weft/base/error.h"
#include "weft/chat/messages.h"
#include "weft/jinja/json.h"
#include "weft/pretrained/pretrained.h"

namespace weft {
namespace {

// Stands for the model's words, whose tokens stay as they were sampled however the template would rewrite them.
constexpr std::string_view kWords = "words-5f0c9e7a41d3-of-the-model";

jinja::List ListOf(std::string_view messages) {
  return messages.empty() ? jinja::List() : jinja::FromJson(messages, "the messages").items();
}

std::string AfterWords(const ChatTemplate& chat, const jinja::List& messages, const std::string& tools) {
  const std::string text = chat.Render({.messages = jinja::ToJson(jinja::Value(messages)), .tools = tools}).text;
  const size_t at = text.find(kWords);
  Require<UsageError>(at != text.npos,
                      "the chat template leaves the assistant's earlier turns out, so no reply can follow one. Give "
                      "another chat_template, or leave use_agentic_rollout unset");
  return text.substr(at + kWords.size());
}

}  // namespace

void NoteTurn(Attempt& attempt) {
  jinja::List messages = ListOf(attempt.messages);
  messages.push_back(Message("assistant", attempt.text));
  attempt.messages = jinja::ToJson(jinja::Value(messages));
}

ReplyWriter::ReplyWriter(const Config& config, Tokenizer tokenizer)
    : tokenizer_(std::move(tokenizer)), chat_(tokenizer_, config), eos_(EosIds(config, tokenizer_)) {
  AfterWords(chat_, {Message("user", "a"), Message("assistant", kWords), Message("user", "b")}, "");
}

std::vector<int32_t> ReplyWriter::Write(Attempt& attempt, std::string_view reply, bool closed) const {
  const jinja::Value given = jinja::FromJson(reply, "the reply");
  const jinja::List replies =
      ReadMessages(given.is(jinja::Value::kString) ? Message("user", given) : given, "the reply");
  Require(!replies.empty() && RoleOf(replies.back()) != "assistant",
          "a reply must end with a message that is not the assistant's, and this one is {:.80}", reply);
  jinja::List turns = ListOf(attempt.messages);
  jinja::List whole = ListOf(attempt.problem->messages);
  whole.insert(whole.end(), turns.begin(), turns.end());
  whole.back() = Message("assistant", kWords);
  whole.insert(whole.end(), replies.begin(), replies.end());
  const std::string text = AfterWords(chat_, whole, attempt.problem->tools);
  turns.insert(turns.end(), replies.begin(), replies.end());
  attempt.messages = jinja::ToJson(jinja::Value(turns));

  const std::string_view bare = std::string_view(text).substr(std::min(text.find_first_not_of(" \n"), text.size()));
  for (const int32_t id : closed ? eos_ : std::vector<int32_t>()) {
    const std::string_view end = id < tokenizer_.size() ? tokenizer_.Bytes(id) : "";
    if (!end.empty() && bare.starts_with(end)) return tokenizer_.Encode(bare.substr(end.size()), Place::kAfterBreak);
  }
  return tokenizer_.Encode(text, closed ? Place::kAfterBreak : Place::kMidText);
}

}  // namespace weft
