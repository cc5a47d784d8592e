#include "weft/serve/conversation.h"

#include <nlohmann/json.hpp>

#include "weft/config/words.h"
#include "weft/serve/api_error.h"

namespace weft {
namespace {

constexpr size_t kMostItems = 1 << 14;  // Messages, or the parts or calls of one.
constexpr size_t kMostTools = 512;

void TakeType(Fields& object, const char* only) {
  const Field type = object.Need("type");
  RequireOf(type.name, type.AsText() == only, "must be \"{}\", the only kind that Weft takes", only);
}

std::string TextOf(const Field& content) {
  if (!content.value.is_array()) return content.AsText();
  std::string text;
  for (const Field& item : content.Items(kMostItems)) {
    Fields part(item);
    TakeType(part, "text");
    text += (text.empty() ? "" : "\n") + part.Need("text").AsText();
    part.Finish();
  }
  return text;
}

// The API has the arguments as JSON text, and templates as an object.
Json CallOf(const Field& item) {
  Fields call(item);
  TakeType(call, "function");
  const std::string& id = call.Need("id").AsText();
  Fields function(call.Need("function"));
  const std::string& name = function.Need("name").AsText();
  const Field text = function.Need("arguments");
  Json arguments;
  try {
    arguments = text.AsText().empty() ? Json::object() : ParseJson(text.AsText());
  } catch (const Error& error) {
    RequireOf(text.name, false, "cannot be read: {}", error.what());
  }
  call.Take("index");  // OpenAI's client leaves these two in the messages that it puts together from a stream.
  function.Take("parsed_arguments");
  call.Finish();
  function.Finish();
  return {{"id", id}, {"type", "function"}, {"function", {{"name", name}, {"arguments", arguments}}}};
}

Json MessageOf(const Field& item) {
  Fields fields(item);
  const Field role = fields.Need("role");
  RequireOf(role.name, Contains("system|developer|user|assistant|tool", role.AsText()),
            "must be system, developer, user, assistant or tool");
  const bool answer = role.AsText() == "assistant";
  const std::optional<Field> content = answer ? fields.Take("content") : fields.Need("content");
  Json message{{"role", role.AsText() == "developer" ? "system" : role.AsText()},
               {"content", content ? TextOf(*content) : ""}};
  for (const char* key : {"name", "tool_call_id", "reasoning_content"}) {
    if (const auto field = fields.Take(key)) message[key] = field->AsText();
  }
  if (const auto calls = fields.Take("tool_calls")) {
    for (const Field& call : calls->Items(kMostItems)) message["tool_calls"].push_back(CallOf(call));
  }
  for (const char* key : {"refusal", "audio", "function_call", "parsed"}) fields.TakeNeutral(key);
  fields.TakeNeutral("annotations", "[[]]");
  fields.Finish();
  return message;
}

std::string NameOfTool(const Field& item) {
  Fields tool(item);
  TakeType(tool, "function");
  Fields function(tool.Need("function"));  // The template gets all of it, whatever it holds.
  function.TakeNeutral("strict", "[false]");
  tool.Finish();
  return function.Need("name").AsText();
}

}  // namespace

ChatFields TakeConversation(Fields& request) {
  ChatFields chat;
  Json messages = Json::array();
  for (const Field& item : request.Need("messages").Items(kMostItems)) messages.push_back(MessageOf(item));
  RequireOf("messages", !messages.empty(), "is empty");
  chat.conversation.messages = JsonText(messages);

  const std::optional<Field> tools = request.Take("tools");
  const std::optional<Field> choice = request.Take("tool_choice");
  RequireOf("tool_choice", !choice || choice->value == "auto" || choice->value == "none",
            "must be \"auto\" or \"none\": Weft cannot make a model call a tool");
  if (tools && !(choice && choice->value == "none")) {
    for (const Field& item : tools->Items(kMostTools)) chat.tools.push_back(NameOfTool(item));
    if (!chat.tools.empty()) chat.conversation.tools = JsonText(tools->value);
  }
  if (const auto variables = request.Take("chat_template_kwargs")) {
    RequireOf(variables->name, variables->value.is_object(), "must be an object");
    chat.conversation.variables = JsonText(variables->value);
  }
  return chat;
}

}  // namespace weft
