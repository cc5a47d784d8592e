#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "weft/report/record_files.h"

namespace weft {

// By MaxText's tags, as in "learning/loss".
using Metrics = std::map<std::string, double>;

// Two are equal only if nothing was written between them, since a record has its timings.
struct LastRecord {
  int64_t step;
  std::string text;
  bool operator==(const LastRecord&) const = default;
};
// Nothing if the file has none, or cannot be read now.
std::optional<LastRecord> FindLastRecord(const Path& path);

// Appends records to JSON Lines files, in MaxText's form with a format version added.
class MetricsWriter {
 public:
  static constexpr int kVersion = 1;

  // Drops this run's records from `first_step` on, which it is about to make again. Other lines stay.
  // With `evaluates_first`, that goes for the evaluation of the step before too.
  MetricsWriter(const std::vector<Path>& paths, std::string run_name, int64_t first_step, bool evaluates_first = false);

  void Write(int64_t step, const Metrics& metrics);
  void WriteObject(int64_t step, std::string_view object);  // The same for the text of any JSON object.
  // The records so far then outlast a crash. In a store, later ones may be lost even without one.
  // Another thread may call it, and Write does not wait for it.
  void Sync() { files_.Sync(); }
  // The first step that no earlier start of the run had taken.
  int64_t reached() const { return reached_; }

 private:
  std::string run_name_;
  int64_t reached_;
  RecordFiles files_;
};

}  // namespace weft
