#include "fuzz/fuzz.h"
#include "weft/base/text.h"
#include "weft/inference/prompts_file.h"

namespace weft {

std::vector<std::string> Seeds() { return {"{\"prompt\": \"caf\\u00e9\\n\", \"id\": [1]}\r\n\n{\"prompt\": \"\"}\n"}; }

void Fuzz(std::string_view input) {
  for (const char* name : {"prompts.txt", "prompts.jsonl"}) {
    for (const Prompt& prompt : ReadPrompts(AsFile(name, input))) {
      Check(ScanUtf8(prompt.text).valid == prompt.text.size(), "a prompt is valid UTF-8");
    }
  }
}

}  // namespace weft
