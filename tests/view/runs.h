#pragma once

#include <functional>

#include "support/files.h"
#include "weft/base/random.h"
#include "weft/view/read_history.h"
#include "weft/view/report.h"

namespace weft::view {

inline History Read(const Path& path) { return ReadHistory(FindCases({&path, 1})[0].runs[0]); }

// The metrics file of a run whose loss falls and whose steps take a second, give or take 1%.
struct MadeUpRun {
  int steps = 100;
  std::function<double(int step)> extra_loss = [](int) { return 0; };
  std::function<double(int step)> slowness = [](int) { return 1; };
  double tokens = 1000;
  uint64_t seed = 0;  // Of the timings.

  std::string Text() const {
    const auto wobble = [](uint64_t from, int step) {
      return static_cast<double>(Random(from).Below(step, 201)) / 1e4 - 0.01;
    };
    std::string text;
    for (int step = 0; step < steps; ++step) {
      const double seconds = slowness(step) * (1 + wobble(seed, step));
      const double loss = 2 + 40.0 / (step + 10) + 10 * wobble(99, step) + extra_loss(step);
      text +=
          fmt::format(R"({{"learning/loss": {}, "perf/step_time_seconds": {}, "perf/per_device_tokens_per_sec": {}, )"
                      R"("step": {}.0, "run_name": "r"}})"
                      "\n",
                      std::isnan(loss) ? "NaN" : fmt::to_string(loss), seconds, tokens / seconds, step);
    }
    return text;
  }
};

// The two logs of the page that Weft's is modelled on.
inline Path ReferencePage() { return Shared("reference/specs/run-comparison.txt"); }
inline std::vector<Path> ReferenceLogs(const TempFolder& folder) {
  const std::string page = ReadFile(ReferencePage(), 1 << 20);
  const size_t first = page.find("XPK Start"), second = page.rfind("XPK Start");
  return {folder.Write("main.log", page.substr(first, second - first)),
          folder.Write("branch.log", page.substr(second))};
}

}  // namespace weft::view
