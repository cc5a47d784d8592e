#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "weft/config/config.h"
#include "weft/tokenizer/tokenizer.h"

namespace weft {

// The arguments of transformers' apply_chat_template, as JSON text. The template gets them as they are.
struct Conversation {
  std::string messages;               // An array of objects.
  std::string tools;                  // An array of objects, or empty for none.
  std::string variables;              // An object, such as {"enable_thinking": false}, or empty.
  bool add_generation_prompt = true;  // Ends with the start of the next answer.
};

struct RenderedChat {
  struct Span {
    size_t begin, end;  // Bytes of `text`.
  };
  std::string text;
  std::vector<Span> generated;  // What the template marks as the assistant's, with {% generation %}.
};

// A model's chat template with its special tokens. Immutable, cheap to copy and thread-safe.
class ChatTemplate {
 public:
  // Whether there is one, from the config's chat_template or chat_template_path or else with the tokenizer.
  static bool Exists(const Tokenizer& tokenizer, const Config& config);

  // That one, with chat_template_kwargs as the defaults of its variables. If there is none, the Error says how to give one.
  ChatTemplate(const Tokenizer& tokenizer, const Config& config);

  // From the text of a tokenizer_config.json. `name` stands for the template in messages.
  ChatTemplate(std::string_view tokenizer_config, const Config& config, std::string_view name);

  // Throws an Error if the conversation is malformed or too large, or the template refuses it. Tokenize the text with
  // Tokenizer::Encode, which adds nothing: a template writes its own BOS.
  RenderedChat Render(const Conversation& conversation) const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace weft
