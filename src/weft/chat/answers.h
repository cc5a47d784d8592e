#pragma once

#include "weft/chat/chat_template.h"

// Which part of a conversation's text the assistant writes, and so which tokens carry loss.
namespace weft {

struct MarkedText {
  std::string text;
  std::vector<jinja::Rendering::Span> scored;  // In order.
};

// The whole conversation, with the answers of the messages that are `wanted`. An answer is what {% generation %} tags
// enclose. Without those it is what the template writes for the message, after the generation prompt.
MarkedText MarkAnswers(const ChatTemplate& chat, const jinja::List& messages, const std::vector<bool>& wanted,
                       const Conversation& rest);

struct MarkedTokens {
  std::vector<int32_t> ids;
  std::vector<bool> scored;
};

// The ids are those of the text as a whole. A token that lies partly in an answer is scored.
MarkedTokens EncodeMarked(const Tokenizer& tokenizer, const MarkedText& marked);

// The special token with which the template ends a last answer, if the tokenizer has it.
std::optional<int32_t> EndOfTurn(const ChatTemplate& chat, const Tokenizer& tokenizer);

}  // namespace weft
