#include "weft/chat/messages.h"

#include <algorithm>

#include "weft/base/error.h"
#include "weft/config/words.h"
#include "weft/jinja/json.h"
#include "weft/jinja/strings.h"

namespace weft {
namespace {

using jinja::Entries;
using jinja::List;
using jinja::Value;

std::string RoleNamed(const std::string& name) {
  std::string role = Lower(jinja::Strip(name));
  if (role == "human") return "user";
  if (Contains("gpt|chatgpt|bot|model", role)) return "assistant";
  return Contains("observation|function_response|ipython|tool_results", role) ? "tool" : role;
}

// OpenAI's form has a list of parts.
Value ContentOf(const Value& content) {
  if (content.is_number()) return jinja::ToJson(content);
  if (!content.is(Value::kList)) return content;
  std::string text;
  for (const Value& part : content.items()) {
    Require(FieldOf(part, "text").is(Value::kString),
            "a part of its content is not text, and Weft trains only on text");
    text += FieldOf(part, "text").text();
  }
  return text;
}

class MessageReader {
 public:
  Value Read(const Value& given) {
    const bool share_gpt = FieldOf(given, "role").is(Value::kNone);
    const Value name = FieldOf(given, share_gpt ? "from" : "role");
    Require(name.is(Value::kString), R"(it has no role. A message looks like {{"role": "user", "content": "Hello"}})");
    const std::string role = RoleNamed(name.text());
    Value content = FieldOf(given, "content");
    if (content.is(Value::kNone)) content = FieldOf(given, "value");
    if (role == "function_call") return Calls(content);
    if (role != "tool") content = ContentOf(content);
    const bool absent = content.is(Value::kNone) && IsTrue(FieldOf(given, "tool_calls"));
    Require(absent || content.is(Value::kString) || (role == "tool" && !content.is(Value::kNone)),
            "it has no text as its {}", share_gpt ? "value" : "content");
    Entries message{{"role", role}, {"content", absent ? Value("") : content}};
    if (share_gpt && role == "tool") message.emplace_back("tool_call_id", CallId());
    // Templates ask whether a field is there, so one that is null must not be.
    for (const auto& [key, value] : given.entries()) {
      if (!Contains("role|content|from|value", Lower(key.text())) && !value.is(Value::kNone))
        Assign(message, key, value);
    }
    return Value(std::move(message));
  }

 private:
  // Mistral's templates insist on nine letters and digits.
  std::string CallId() const { return fmt::format("call{:05}", calls_); }

  // ShareGPT has a call, or a list of them, as JSON text.
  Value Calls(const Value& content) {
    const Value parsed = content.is(Value::kString) ? jinja::FromJson(content.text(), "its function call") : content;
    List calls;
    for (const Value& call : parsed.is(Value::kList) ? parsed.items() : List{parsed}) {
      Require(FieldOf(call, "name").is(Value::kString), "its function call has no name");
      ++calls_;
      calls.emplace_back(Entries{{"id", CallId()}, {"type", "function"}, {"function", call}});
    }
    return Value(Entries{{"role", "assistant"}, {"content", ""}, {"tool_calls", Value(calls)}});
  }

  int calls_ = 0;
};

}  // namespace

Value Message(std::string_view role, Value content) {
  return Value(Entries{{"role", role}, {"content", std::move(content)}});
}

const std::string& RoleOf(const Value& message) { return jinja::Find(message.entries(), "role")->text(); }

Value FieldOf(const Value& object, std::string_view name) {
  if (!object.is(Value::kDict)) return {};
  if (const Value* exact = jinja::Find(object.entries(), name)) return *exact;
  const auto loose = std::ranges::find(object.entries(), Lower(name),
                                       [](const auto& entry) { return Lower(jinja::Strip(entry.first.text())); });
  return loose == object.entries().end() ? Value() : loose->second;
}

List ReadMessages(const Value& messages, std::string_view name) {
  // A CSV file can hold a list only as text.
  const Value given = messages.is(Value::kString) ? jinja::FromJson(messages.text(), name) : messages;
  Require(given.is(Value::kList, Value::kDict), "{} must be a list of messages, and is {}", name, given.type_name());
  MessageReader reader;
  List read;
  for (const Value& message : given.is(Value::kList) ? given.items() : List{given}) {
    try {
      read.push_back(reader.Read(message));
    } catch (const Error& error) {
      Fail("{}[{}]: {}", name, read.size(), error.what());
    }
  }
  return read;
}

std::string ReadTools(const Value& tools) {
  if (!IsTrue(tools)) return "";
  const Value given = tools.is(Value::kString) ? jinja::FromJson(tools.text(), "tools") : tools;
  if (!IsTrue(given)) return "";
  Require(given.is(Value::kList), "tools must be a list, and is {}", given.type_name());
  List read;
  for (const Value& tool : given.items()) {
    const bool bare = FieldOf(tool, "type").is(Value::kNone) && FieldOf(tool, "function").is(Value::kNone);
    read.push_back(bare ? Value(Entries{{"type", "function"}, {"function", tool}}) : tool);
  }
  return jinja::ToJson(Value(read));
}

}  // namespace weft
