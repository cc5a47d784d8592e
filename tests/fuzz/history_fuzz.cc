#include "fuzz/fuzz.h"
#include "weft/view/report.h"

namespace weft {

std::vector<std::string> Seeds() {
  return {ReadFixture("maxtext_run/train.log"), ReadFixture("maxtext_run/metrics.txt")};
}

void Fuzz(std::string_view input) {
  const Path runs[] = {FixturePath("maxtext_run/train.log"), AsFile("run.log", input)};
  Check(view::MakeReport(view::FindCases(runs)).data.find('<') == std::string::npos, "the page's data has no markup");
}

}  // namespace weft
