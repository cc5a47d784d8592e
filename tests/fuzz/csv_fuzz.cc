#include "fuzz/corpus.h"

namespace weft {

std::vector<std::string> Seeds() {
  return {ReadFixture("formats/a.csv"), ReadFixture("formats/a.tsv"), "Title\n\nn; Text\n1; \"a\"\n"};
}

void Fuzz(std::string_view input) { FuzzCorpus("data.csv", input); }

}  // namespace weft
