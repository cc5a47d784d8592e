#include "fuzz/corpus.h"

namespace weft {

std::vector<std::string> Seeds() { return {ReadFixture("formats/file.arrow"), ReadFixture("formats/stream.arrow")}; }

void Fuzz(std::string_view input) { FuzzCorpus("data.arrow", input, {"text", "ids", "coded", "view", "meta.in.a"}); }

}  // namespace weft
