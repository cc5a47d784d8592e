#include "fuzz/corpus.h"

namespace weft {

std::vector<std::string> Seeds() {
  return {ReadFixture("formats/a.jsonl.gz"), ReadFixture("formats/a.jsonl.zst"),
          ReadFixture("formats/text.tfrecord.gz"), ReadFixture("formats/text.tfrecord"),
          ReadFixture("formats/brotli.array_record")};
}

void Fuzz(std::string_view input) { FuzzCorpus("data", input); }

}  // namespace weft
