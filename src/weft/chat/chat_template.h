#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "weft/config/config.h"
#include "weft/jinja/template.h"
#include "weft/tokenizer/tokenizer.h"

namespace weft {

// The arguments of transformers' apply_chat_template, as JSON text. The template gets them as they are.
struct Conversation {
  std::string messages;               // An array of objects.
  std::string tools;                  // An array of objects, or empty for none.
  std::string variables;              // An object, such as {"enable_thinking": false}, or empty.
  bool add_generation_prompt = true;  // Ends with the start of the next answer.
};

// A model's chat template with its special tokens. Immutable, cheap to copy and thread-safe.
class ChatTemplate {
 public:
  // Whether there is one, from the config's chat_template or chat_template_path or else with the tokenizer.
  static bool Exists(const Tokenizer& tokenizer, const Config& config);

  // That one, with chat_template_kwargs as the defaults of its variables. If there is none, the Error says how to give
  // one.
  ChatTemplate(const Tokenizer& tokenizer, const Config& config);

  // The same from the text of a tokenizer_config.json.
  ChatTemplate(std::string_view tokenizer_config, const Config& config);

  // Throws an Error if the conversation is malformed or too large, or the template refuses it. Tokenize the text with
  // Tokenizer::Encode, which adds nothing: a template writes its own BOS.
  jinja::Rendering Render(const Conversation& conversation) const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

// The tokenizer's own, by its name: default or tool_use.
std::optional<std::string> FindChatTemplate(const Tokenizer& tokenizer, const char* name);

// The template that chat_template or chat_template_path gives, if either is set.
std::optional<std::string> GivenChatTemplate(const Config& config);

// The tokenizer to save with a model: that template takes the place of its own.
std::optional<Tokenizer> WithGivenChatTemplate(const std::optional<Tokenizer>& tokenizer, const Config& config);

}  // namespace weft
