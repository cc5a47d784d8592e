#pragma once

#include "weft/report/metrics.h"

namespace weft {

// Writes TensorBoard's events, to a new file at each start of a run.
class EventWriter {
 public:
  // Drops from the folder what earlier starts wrote from `first_step` on, as MetricsWriter does. Files that another
  // program wrote stay as they are.
  EventWriter(const Path& folder, int64_t first_step, bool evaluates_first = false);

  void Write(int64_t step, const Metrics& metrics);
  void WriteTexts(int64_t step, const std::map<std::string, std::string>& texts);
  void Sync() { file_.Sync(); }  // From any thread.

 private:
  RecordFiles file_;
};

}  // namespace weft
