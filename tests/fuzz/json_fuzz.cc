#include "fuzz/corpus.h"

namespace weft {

std::vector<std::string> Seeds() {
  return {R"({"id": [1, {"a": null}], "text": "caf\u00e9\n\ud83d\ude42", "meta": {"a": [7]}})"
          "\r\n\n"
          R"({"text": " "})",
          ReadFixture("formats/array.json")};
}

void Fuzz(std::string_view input) { FuzzCorpus("data.jsonl", input, {"text", "meta.a"}); }

}  // namespace weft
