#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "weft/tokenizer/added_tokens.h"

namespace weft {

// What a tokenizer_config.json says.
struct TokenizerConfig {
  // Null if the file does not mention the role, and empty if it says that there is no such token.
  std::optional<std::string> bos;
  std::optional<std::string> eos;
  std::string pad;

  std::vector<AddedToken> added;   // By id. They outrank those of tokenizer.json, as in transformers.
  std::vector<std::string> named;  // Every token that has a role. These too are matched whole.

  // A tokenizer.json settles these itself.
  bool adds_bos = true;
  bool adds_eos = false;
  bool leading_space = true;
};

// What would change the ids and is not implemented is refused by name.
TokenizerConfig ParseTokenizerConfig(std::string_view text);

struct ChatTemplateFiles {
  std::optional<std::string> usual;           // chat_template.jinja
  std::optional<std::string> tool_use;        // Its companion in additional_chat_templates.
  std::optional<std::string> processor_json;  // chat_template.json, which counts only if there is no other.
};

// The config with special_tokens_map.json and the chat templates folded in, as transformers ranks them.
std::string FoldTokenizerConfig(std::string_view text, std::string_view special_tokens, const ChatTemplateFiles& chat);

// The config to save: it names BOS and EOS, and has transformers run tokenizer.json as it is written.
std::string SavedTokenizerConfig(std::string_view text, std::string_view bos, std::string_view eos);

}  // namespace weft
