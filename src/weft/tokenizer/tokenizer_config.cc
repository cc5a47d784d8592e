#include "weft/tokenizer/tokenizer_config.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "weft/base/error.h"
#include "weft/base/shallow_json.h"

namespace weft {
namespace {

using Json = nlohmann::json;

Json ParseObject(std::string_view text, std::string_view file = "tokenizer_config.json") {
  RequireShallow(text, kMostJsonNesting, file);
  Json object = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  Require(object.is_object(), "its {} is damaged: it is not a JSON object", file);
  return object;
}

std::string NameOf(const Json& token) {
  if (token.is_null()) return "";
  return (token.is_object() ? token.at("content") : token).get<std::string>();
}

AddedToken ParseAdded(std::string_view id, const Json& entry) {
  const bool special = entry.value("special", false);
  AddedToken token{.content = NameOf(entry),
                   .lstrip = entry.value("lstrip", false),
                   .rstrip = entry.value("rstrip", false),
                   .normalized = entry.value("normalized", !special),
                   .special = special,
                   .single_word = entry.value("single_word", false)};
  const auto [end, fault] = std::from_chars(id.data(), id.data() + id.size(), token.id);
  Require(fault == std::errc() && end == id.data() + id.size(), "{:?} in added_tokens_decoder is not a token id", id);
  return token;
}

}  // namespace

TokenizerConfig ParseTokenizerConfig(std::string_view text) try {
  const Json root = ParseObject(text);
  TokenizerConfig config;
  for (const auto& [key, value] : root.get_ref<const Json::object_t&>()) {
    if (key == "bos_token") config.bos = NameOf(value);
    if (key == "eos_token") config.eos = NameOf(value);
    if (key == "pad_token") config.pad = NameOf(value);
    if (value.is_null()) continue;
    if (key == "add_bos_token") {
      config.adds_bos = value;
    } else if (key == "add_eos_token") {
      config.adds_eos = value;
    } else if (key == "add_prefix_space") {
      config.leading_space = value;
    } else if (key == "split_special_tokens" || key == "fix_mistral_regex" || key == "auto_map") {
      Require(value == false, "{}, in its tokenizer_config.json, is not supported", key);
    } else if (key == "added_tokens_decoder") {
      for (const auto& [id, entry] : value.get_ref<const Json::object_t&>())
        config.added.push_back(ParseAdded(id, entry));
    } else if (key == "additional_special_tokens" || key == "extra_special_tokens") {
      for (const Json& token : value) config.named.push_back(NameOf(token));
    } else if (key.ends_with("_token") && (value.is_string() || value.is_object())) {
      config.named.push_back(NameOf(value));
    }
  }
  std::ranges::sort(config.added, {}, &AddedToken::id);
  return config;
} catch (const Json::exception& fault) {
  Fail("its tokenizer_config.json is damaged ({})", fault.what());
}

std::string FoldTokenizerConfig(std::string_view text, std::string_view special_tokens, const ChatTemplateFiles& chat) {
  Json root = ParseObject(text);
  if (!root.contains("added_tokens_decoder")) root.update(ParseObject(special_tokens, "special_tokens_map.json"));
  if (chat.usual && chat.tool_use) {
    root["chat_template"] = {{{"name", "default"}, {"template", *chat.usual}},
                             {{"name", "tool_use"}, {"template", *chat.tool_use}}};
  } else if (chat.usual) {
    root["chat_template"] = *chat.usual;
  } else if (chat.processor_json && root["chat_template"].is_null()) {
    root["chat_template"] = ParseObject(*chat.processor_json, "chat_template.json")["chat_template"];
  }
  for (const auto& [key, value] : root.items()) {
    // Without this mark, transformers takes an object for a token only in special_tokens_map.json.
    if (key.ends_with("_token") && value.is_object()) value["__type"] = "AddedToken";
  }
  return root.dump();
}

std::string SavedTokenizerConfig(std::string_view text, std::string_view bos, std::string_view eos) {
  Json root = ParseObject(text);
  root.emplace("bos_token", bos.empty() ? Json() : Json(bos));
  root.emplace("eos_token", eos.empty() ? Json() : Json(eos));
  root["tokenizer_class"] = "PreTrainedTokenizerFast";  // A model's own class would put its own steps in their place.
  for (const char* settled : {"add_bos_token", "add_eos_token", "add_prefix_space"}) root.erase(settled);
  return root.dump(2) + "\n";
}

}  // namespace weft
