#include "weft/report/metrics.h"

#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "weft/base/error.h"
#include "weft/report/last_line.h"

namespace weft {
namespace {

using Json = nlohmann::json;

constexpr int64_t kMostBytes = int64_t{1} << 34;

bool IsOfEvaluation(const Json& record) {
  return record.contains("eval/avg_loss") || record.contains("eval/reward") || record.contains("evaluation");
}

// Returns the step after the last that it dropped, or else `first_step`.
int64_t DropRecords(const Path& path, const std::string& run_name, int64_t first_step, bool evaluates_first) {
  std::istringstream file(ReadFile(path, kMostBytes));
  std::string kept;
  int64_t reached = first_step;
  bool changed = false;
  for (std::string line; std::getline(file, line);) {
    Json record = Json::parse(line, nullptr, false);
    const bool cut_short = file.eof() && record.is_discarded() && line.starts_with('{');
    const bool again = record.is_object() && record["run_name"] == run_name && record["step"].is_number() &&
                       record["step"] >= first_step - (evaluates_first && IsOfEvaluation(record) ? 1 : 0);
    changed = changed || cut_short || again || file.eof();
    if (again) reached = std::max(reached, record["step"].get<int64_t>() + 1);
    if (!cut_short && !again) kept += line + '\n';
  }
  if (changed) WriteFile(IsUrl(path) ? path : canonical(path), kept);
  return reached;
}

}  // namespace

std::optional<LastRecord> FindLastRecord(const Path& path) try {
  const std::string text = LastWholeLine(path);
  Json record = Json::parse(text, nullptr, false);
  if (!record.is_object() || !record["step"].is_number()) return {};
  return LastRecord{record["step"].get<int64_t>(), text};
} catch (const Error&) {
  return {};
}

MetricsWriter::MetricsWriter(const std::vector<Path>& paths, std::string run_name, int64_t first_step,
                             bool evaluates_first)
    : run_name_(std::move(run_name)), reached_(first_step) {
  std::set<Path> seen;
  for (const Path& path : paths) {
    const Path whole = IsUrl(path) ? path : absolute(path);
    if (!seen.insert(whole.lexically_normal()).second) continue;
    MakeFolder(whole.parent_path());
    if (Inspect(path).is_file())
      reached_ = std::max(reached_, DropRecords(path, run_name_, first_step, evaluates_first));
    files_.Open(path);
  }
}

// JSON has no NaN or infinity: they become null.
void MetricsWriter::Write(int64_t step, const Metrics& metrics) { WriteObject(step, Json(metrics).dump()); }

void MetricsWriter::WriteObject(int64_t step, std::string_view object) {
  Json record = Json::parse(object);
  record["step"] = static_cast<double>(step);
  record["run_name"] = run_name_;
  record["format_version"] = kVersion;
  files_.Append(record.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n');
}

}  // namespace weft
