#pragma once

#include <array>
#include <optional>
#include <string>

#include "weft/base/files.h"
#include "weft/report/progress.h"

namespace weft {

// What a run spends its time on. A step is repeated if an earlier start of the run took it, and did not save it.
enum class Phase : uint8_t { kTraining, kStartUp, kData, kCheckpoints, kEvaluation, kRepeatedSteps };

std::string_view Describe(Phase phase);

struct GoodputTotals {
  int64_t starts = 1;
  std::array<double, 6> seconds{};  // By phase.
};
// Nothing if the file has no whole record.
std::optional<GoodputTotals> ReadGoodput(const Path& path);

// The seconds of each phase, over all starts of a run. The totals are appended to a file now and then, so a kill loses
// few, and the last line counts.
class Goodput {
 public:
  static constexpr int kVersion = 1;

  // Goes on from the totals in `path`, which is empty for no file. `clock` has run since this start of the run.
  Goodput(const Path& path, Stopwatch clock);

  // The time from now to the next call belongs to `phase`.
  void Enter(Phase phase);
  // Writes the totals, and describes them.
  std::string Finish();

 private:
  void Write();
  double total() const;

  Stopwatch clock_;
  std::optional<File> file_;
  std::array<double, 6> seconds_{};
  int64_t starts_ = 1;
  Phase phase_ = Phase::kStartUp;
  double entered_ = 0, due_ = 0;
};

}  // namespace weft
