#include "weft/chat/chat_template.h"

#include <algorithm>

#include "weft/base/error.h"
#include "weft/base/text.h"
#include "weft/jinja/json.h"
#include "weft/jinja/operators.h"
#include "weft/jinja/strings.h"

namespace weft {
namespace {

using jinja::Entries;
using jinja::Value;

Value ReadObject(std::string_view text, std::string_view name) {
  Value object = jinja::FromJson(text, name);
  Require(object.is(Value::kDict), "{} must be a JSON object, and is {}", name, object.type_name());
  return object;
}

Value ReadObjects(std::string_view text, std::string_view name) {
  Value list = jinja::FromJson(text, name);
  Require(list.is(Value::kList), "{} must be a JSON array, and is {}", name, list.type_name());
  for (size_t i = 0; i < list.items().size(); ++i) {
    const Value& item = list.items()[i];
    Require(item.is(Value::kDict), "{}[{}] must be a JSON object, and is {}", name, i, item.type_name());
  }
  return list;
}

Value ParseMessages(std::string_view text) {
  Value messages = ReadObjects(text, "messages");
  Require(!messages.items().empty(), "messages is empty");
  for (size_t i = 0; i < messages.items().size(); ++i) {
    Require(GetItem(messages.items()[i], "role").is(Value::kString),
            R"(messages[{}] has no role. A message looks like {{"role": "user", "content": "Hello"}})", i);
  }
  return messages;
}

void AddVariables(Entries& variables, std::string_view text) {
  if (text.empty()) return;
  const Value given = ReadObject(text, "chat_template_kwargs");
  for (const auto& [name, value] : given.entries()) {
    for (const char* own : {"messages", "tools", "add_generation_prompt"}) {
      Require(name.text() != own, "chat_template_kwargs cannot set {}", own);
    }
    Assign(variables, name, value);
  }
}

// bos_token, eos_token and any other token with a role.
Entries SpecialTokens(const Value& settings) {
  Entries tokens;
  const auto add = [&](const Value& role, const Value& token) {
    const Value text = token.is(Value::kDict) ? GetItem(token, "content") : token;
    if (text.is(Value::kString)) Assign(tokens, role, text);
  };
  for (const auto& [key, value] : settings.entries()) {
    if (key.text().ends_with("_token")) add(key, value);
    if (!key.text().ends_with("_special_tokens") || !value.is(Value::kDict)) continue;
    for (const auto& [role, token] : value.entries()) add(role, token);
  }
  return tokens;
}

// The field chat_template is one template, which is the default, or several with names.
std::optional<std::string> NamedTemplate(const Value& settings, const char* name) {
  const Value field = GetItem(settings, "chat_template");
  Value source = field.is(Value::kDict) ? GetItem(field, name) : std::string_view(name) == "default" ? field : Value();
  for (const Value& entry : field.is(Value::kList) ? field.items() : jinja::List{}) {
    if (Equal(GetItem(entry, "name"), name)) source = GetItem(entry, "template");
  }
  return source.is(Value::kString) ? std::optional(source.text()) : std::nullopt;
}

std::string NameOf(const Config& config) {
  if (!config.chat_template.empty()) return "chat_template";
  return config.chat_template_path.empty() ? "the chat template" : config.chat_template_path;
}

std::optional<jinja::Template> Compile(const std::optional<std::string>& source, std::string_view name) try {
  return source ? std::optional(jinja::Template(*source)) : std::nullopt;
} catch (const Error& error) {
  Fail("{}, {}", name, error.what());
}

}  // namespace

struct ChatTemplate::Parts {
  std::string name;
  std::optional<jinja::Template> usual;
  std::optional<jinja::Template> with_tools;
  Entries variables;
};

bool ChatTemplate::Exists(const Tokenizer& tokenizer, const Config& config) {
  return GivenChatTemplate(config) || FindChatTemplate(tokenizer, "default");
}

ChatTemplate::ChatTemplate(const Tokenizer& tokenizer, const Config& config)
    : ChatTemplate(tokenizer.config_json(), config) {}

ChatTemplate::ChatTemplate(std::string_view tokenizer_config, const Config& config) {
  const Value settings = ReadObject(tokenizer_config, "tokenizer_config.json");
  const std::optional<std::string> given = GivenChatTemplate(config);
  Parts parts{.name = NameOf(config), .variables = SpecialTokens(settings)};
  parts.usual = Compile(given ? given : NamedTemplate(settings, "default"), parts.name);
  Require<UsageError>(parts.usual.has_value(),
                      "the model has no default chat template, so it was probably not trained to chat. Continue a text "
                      "with `weft decode`, or give a template with chat_template_path=FILE.jinja");
  if (!given) parts.with_tools = Compile(NamedTemplate(settings, "tool_use"), "the chat template tool_use");
  Assign(parts.variables, "documents", {});
  AddVariables(parts.variables, config.chat_template_kwargs);
  parts_ = std::make_shared<Parts>(std::move(parts));
}

jinja::Rendering ChatTemplate::Render(const Conversation& conversation) const {
  const bool has_tools = !conversation.tools.empty();
  Entries variables{{"messages", ParseMessages(conversation.messages)},
                    {"tools", has_tools ? ReadObjects(conversation.tools, "tools") : Value()},
                    {"add_generation_prompt", conversation.add_generation_prompt}};
  for (const auto& [name, value] : parts_->variables) Assign(variables, name, value);
  AddVariables(variables, conversation.variables);
  try {
    return (has_tools && parts_->with_tools ? parts_->with_tools : parts_->usual)->Render(variables);
  } catch (const Error& error) {
    Fail("{}, {}", parts_->name, error.what());
  }
}

std::optional<std::string> FindChatTemplate(const Tokenizer& tokenizer, const char* name) {
  return NamedTemplate(ReadObject(tokenizer.config_json(), "tokenizer_config.json"), name);
}

std::optional<std::string> GivenChatTemplate(const Config& config) {
  if (!config.chat_template.empty()) return config.chat_template;
  const std::string& path = config.chat_template_path;
  if (path.empty()) return std::nullopt;
  if (Source::IsHub(path) || Inspect(path).is_folder()) {
    const std::optional<std::string> theirs = FindChatTemplate(Tokenizer::Load(path), "default");
    Require(theirs.has_value(), "{} has no chat template", path);
    return theirs;
  }
  const std::string text = ReadText(path, jinja::kMostTextBytes);
  const std::optional<std::string> source =
      jinja::Lower(path).ends_with(".json") ? NamedTemplate(ReadObject(text, path), "default") : text;
  Require(source && !jinja::Strip(*source).empty(), "{} holds no chat template", path);
  return source;
}

std::optional<Tokenizer> WithGivenChatTemplate(const std::optional<Tokenizer>& tokenizer, const Config& config) {
  const std::optional<std::string> source = GivenChatTemplate(config);
  if (!Compile(source, NameOf(config))) return tokenizer;
  Require<UsageError>(tokenizer.has_value(), "a chat template is kept with the tokenizer, so set tokenizer_path too");
  return tokenizer->WithChatTemplate(*source);
}

}  // namespace weft
