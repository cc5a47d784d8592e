// The files that list data: mixtures, and OLMo's index.

#include "fuzz/fuzz.h"
#include "weft/base/error.h"
#include "weft/data/mixture.h"
#include "weft/data/olmo_index.h"

namespace weft {

std::vector<std::string> Seeds() {
  return {ReadFixture("grain/index.json"), R"({"a": {"path": "a*", "weight": 0.3}, "b": {"path": "b", "weight": "2"}})",
          "a*,0.3;b,7e-1"};
}

void Fuzz(std::string_view input) {
  const Path file = AsFile("list.json", input);
  if (input.find("format_version") != input.npos) {
    const auto index = OlmoIndex::Read(file, "gs://", "");
    return Check(index.length > 0 && index.paths.size() == index.tokens.size(), "each file has its count");
  }
  // An item is first looked for as a file, which a URL must not be here.
  if (input.find("://") != input.npos) return;
  std::vector<double> weights;
  for (const Ingredient& part :
       input.starts_with('{') ? ReadMixture(file) : ParseMixture("key", {std::string(input)})) {
    weights.push_back(part.weight);
  }
  const Mixture mixture(weights);
  const Mixture::Turn turn = mixture.At(std::ssize(input));
  Check(mixture.Counts(std::ssize(input)).at(turn.source) == turn.number, "turns are counted as they are dealt");
}

}  // namespace weft
