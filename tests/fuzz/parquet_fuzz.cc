#include "fuzz/corpus.h"

namespace weft {

std::vector<std::string> Seeds() { return {ReadFixture("formats/zstd.parquet")}; }

void Fuzz(std::string_view input) { FuzzCorpus("data.parquet", input, {"text", "ids", "coded", "meta.in.a"}); }

}  // namespace weft
