#include "weft/serve/tool_calls.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "weft/base/error.h"
#include "weft/serve/fields.h"

namespace weft {
namespace {

constexpr std::string_view kOpen = "<tool_call>", kClose = "</tool_call>";
constexpr std::string_view kMistral = "[TOOL_CALLS]", kLlama = "<|python_tag|>";
constexpr std::string_view kSpaces = " \t\r\n";

std::string_view SkipSpaces(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kSpaces), text.size()));
}

bool MayBeCall(std::string_view text, bool at_start) {
  const auto agrees = [&](std::string_view mark) { return text.starts_with(mark) || mark.starts_with(text); };
  return agrees(kOpen) || agrees(kMistral) || agrees(kLlama) || (at_start && agrees("{"));
}

// An array of the calls as the model wrote them. Throws an Error if `text` holds anything else.
Json ParseCalls(std::string_view text) {
  if (text.starts_with(kMistral)) return ParseJson(text.substr(kMistral.size()));
  if (text.starts_with(kLlama)) text.remove_prefix(kLlama.size());
  if (!text.starts_with(kOpen)) return Json::array({ParseJson(text)});
  Json calls = Json::array();
  while (!text.empty()) {
    const size_t end = text.find(kClose);
    Require(text.starts_with(kOpen) && end != text.npos, "this is not a call");
    calls.push_back(ParseJson(text.substr(kOpen.size(), end - kOpen.size())));
    text = SkipSpaces(text.substr(end + kClose.size()));
  }
  return calls;
}

}  // namespace

std::string ToolCallReader::Push(std::string_view text) {
  if (tools_.empty()) return std::string(text);
  held_ += text;
  std::string_view rest = held_;
  for (std::string_view next = SkipSpaces(rest); !MayBeCall(next, at_start_); next = SkipSpaces(rest)) {
    rest = next.substr(1);
    at_start_ = false;
  }
  std::string content = held_.substr(0, held_.size() - rest.size());
  held_.erase(0, content.size());
  return content;
}

ToolCallReader::Rest ToolCallReader::Finish() const {
  if (held_.empty()) return {};
  try {
    const Json calls = ParseCalls(SkipSpaces(held_));
    Require(calls.is_array() && !calls.empty(), "there are no calls");
    Rest rest;
    for (const Json& call : calls) {
      Fields fields({call, "call"});
      const std::string& name = fields.Need("name").AsText();
      const Field arguments = fields.Need(call.contains("parameters") ? "parameters" : "arguments");
      Require(std::ranges::count(tools_, name) > 0 && arguments.value.is_object(), "this calls no tool");
      rest.calls.push_back({name, JsonText(arguments.value)});
    }
    return rest;
  } catch (const Error&) {
    return {.content = held_};
  }
}

}  // namespace weft
