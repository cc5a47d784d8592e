#pragma once

#include "weft/view/history.h"
#include "weft/view/log_excerpt.h"

namespace weft::view {

// Reads what Weft or MaxText printed, whatever a launcher has put before each line.
class LogReader {
 public:
  LogReader(History& run, size_t most_bytes) : run_(run), excerpt_(most_bytes) {}

  // For a run whose every metric is known more exactly.
  void IgnoreMetrics() { takes_metrics_ = false; }
  void Add(std::string_view line, bool ended);
  // Gives the run the values that it lacks.
  void Finish() &&;

 private:
  bool ReadStep(std::string_view line, bool ended);
  bool ReadEvaluation(std::string_view line, bool ended);
  void ReadFacts(std::string_view line);
  void ReadEnd(std::string_view line);

  History& run_;
  LogExcerpt excerpt_;
  CurveCollector curves_;
  bool takes_metrics_ = true;
  bool starting_ = false;  // The next step is the first since the program was started.
  bool names_device_ = false;
  std::optional<int64_t> last_step_;
  std::string last_step_line_;
};

}  // namespace weft::view
