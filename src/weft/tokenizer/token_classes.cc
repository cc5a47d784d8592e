#include "weft/tokenizer/token_classes.h"

#include <unordered_map>

#include "weft/tokenizer/tokenizer_config.h"
#include "weft/tokenizer/unicode.h"

namespace weft {
namespace {

// Part of a character is like nothing else, and so is a text of which nothing would be left.
std::string KeyOf(const Tokenizer& tokenizer, int32_t id) {
  const std::string text = tokenizer.Decode({&id, 1});
  if (text.find("\xef\xbf\xbd") != std::string::npos) return "\xff" + std::to_string(id);
  const std::string plain = Plain(text);
  return plain.empty() ? text : plain;
}

}  // namespace

std::vector<int32_t> TokenClasses(const Tokenizer& tokenizer) {
  std::unordered_map<std::string, int32_t> numbers;
  std::vector<int32_t> classes(1);
  for (int32_t id = 0; id < tokenizer.size(); ++id) {
    classes.push_back(numbers.emplace(KeyOf(tokenizer, id), static_cast<int32_t>(numbers.size())).first->second);
  }
  const std::vector<int32_t> pad = tokenizer.Encode(ParseTokenizerConfig(tokenizer.config_json()).pad, Place::kMidText);
  classes[0] = classes[1 + (pad.size() == 1 ? pad[0] : tokenizer.eos().value_or(0))];
  return classes;
}

}  // namespace weft
