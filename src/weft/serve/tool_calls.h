#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weft {

struct ToolCall {
  std::string name;
  std::string arguments;  // JSON text.
};

// Parts an answer into content and tool calls as it comes. It knows the forms of Hermes and Qwen
// (<tool_call>{...}</tool_call>), of Mistral ([TOOL_CALLS][{...}]) and of Llama (an answer that is one object).
// The result does not depend on how the text is cut.
class ToolCallReader {
 public:
  // With no tools, all is content.
  explicit ToolCallReader(std::vector<std::string> tools) : tools_(std::move(tools)) {}

  // The content that `text` makes certain. What may be a call is held back.
  std::string Push(std::string_view text);

  struct Rest {
    std::string content;
    std::vector<ToolCall> calls;
  };
  // What was held back: calls if it is nothing but well-formed calls of the tools, and otherwise content.
  Rest Finish() const;

 private:
  std::vector<std::string> tools_;
  std::string held_;
  bool at_start_ = true;
};

}  // namespace weft
