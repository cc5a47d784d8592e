#include "fuzz/fuzz.h"
#include "weft/chat/answers.h"
#include "weft/chat/example.h"

namespace weft {

std::vector<std::string> Seeds() {
  const std::string call =
      R"({"tools": "[{\"name\": \"f\"}]", "conversations": [{"from": "human", "value": "a"},)"
      R"( {"from": "function_call", "value": "{\"name\": \"f\"}"}, {"from": "observation", "value": "7"}]})";
  return {call, R"({"instruction": "a", "input": "b", "output": "c", "system": "d", "history": [["e", "f"]]})",
          R"({"prompt": "a", "chosen": [{"role": "assistant", "content": [{"text": "b"}]}], "rejected": "c"})",
          R"({"chosen": "caf\u00e9", "rejected": "caf\u00e8"})", R"({"input_ids": [1, 2], "labels": [-100, 2]})"};
}

void Fuzz(std::string_view input) {
  static const Tokenizer tokenizer = Tokenizer::Parse(ReadFixture("post_training/model/tokenizer.json"))
                                         .WithChatTemplate(ReadFixture("post_training/model/chat_template.jinja"));
  static const ChatTemplate chat(tokenizer, Config());
  for (const bool pairs : {false, true}) {
    const Example example = ReadExample(input, {.pairs = pairs});
    if (!example.is_conversation() || example.answers.empty()) continue;
    const jinja::List& messages = example.answers.back().items();
    const MarkedText marked = MarkAnswers(chat, messages, std::vector(messages.size(), true), {.tools = example.tools});
    for (const auto& [begin, end] : marked.scored)
      Check(begin <= end && end <= marked.text.size(), "an answer is in the text");
    Check(EncodeMarked(tokenizer, marked).ids == tokenizer.Encode(marked.text), "marks change no id");
  }
}

}  // namespace weft
