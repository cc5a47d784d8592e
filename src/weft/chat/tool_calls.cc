#include "weft/chat/tool_calls.h"

#include "weft/base/error.h"
#include "weft/chat/messages.h"
#include "weft/jinja/json.h"

namespace weft {
namespace {

using jinja::Value;

Value With(const Value& object, const char* name, Value value) {
  jinja::Entries fields = object.entries();
  Assign(fields, name, std::move(value));
  return Value(std::move(fields));
}

std::string AsText(const Value& value) { return value.is(Value::kString) ? value.text() : jinja::ToJson(value); }

Value WithoutTools(const Value& message) {
  std::string content = AsText(FieldOf(message, "content"));
  if (RoleOf(message) == "tool") return Message("user", content);
  const Value calls = FieldOf(message, "tool_calls");
  if (!IsTrue(calls)) return message;
  for (const Value& call : calls.items()) {
    const Value function = FieldOf(call, "function");
    content += (content.empty() ? "" : "\n") + jinja::ToJson(IsTrue(function) ? function : call);
  }
  return Message(RoleOf(message), content);
}

}  // namespace

// The wrong form fails, or makes more text: escapes, the word None, or an empty answer after the call.
CallForm CallFormOf(const ChatTemplate& chat) {
  const Value call = jinja::FromJson(R"({"role": "assistant", "content": "", "tool_calls": [
      {"id": "call00001", "type": "function", "function": {"name": "any_tool", "arguments": {"a": 1}}}]})",
                                     "a call");
  CallForm best;
  size_t shortest = SIZE_MAX;
  for (const CallForm form :
       {CallForm{true, false, false}, {true, false, true}, {true, true, false}, {true, true, true}}) {
    try {
      const Value messages(jinja::List{Message("user", "Hello"), InCallForm(call, form)});
      const std::string text = chat.Render({jinja::ToJson(messages)}).text;
      if (text.find("any_tool") == text.npos || text.size() >= shortest) continue;
      shortest = text.size();
      best = form;
    } catch (const Error&) {
      continue;
    }
  }
  return best;
}

Value InCallForm(const Value& message, const CallForm& form) {
  if (!form.known) return WithoutTools(message);
  const Value given = FieldOf(message, "tool_calls");
  if (!IsTrue(given)) return message;
  jinja::List calls = given.items();
  for (Value& call : calls) {
    const Value function = FieldOf(call, "function"), arguments = FieldOf(function, "arguments");
    if (!IsTrue(function) || arguments.is(Value::kNone) || arguments.is(Value::kString) == form.arguments_as_text)
      continue;
    const Value other =
        form.arguments_as_text ? Value(AsText(arguments)) : jinja::FromJson(arguments.text(), "a call's arguments");
    call = With(call, "function", With(function, "arguments", other));
  }
  const Value content = FieldOf(message, "content");
  return With(With(message, "tool_calls", Value(calls)), "content",
              form.null_content && !IsTrue(content) ? Value() : content);
}

}  // namespace weft
