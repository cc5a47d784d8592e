#include "weft/view/read_history.h"

#include <algorithm>

#include "weft/base/error.h"
#include "weft/report/goodput.h"
#include "weft/view/lines.h"
#include "weft/view/log_reader.h"
#include "weft/view/record_parser.h"
#include "weft/view/samples.h"
#include "weft/view/settings.h"

namespace weft::view {
namespace {

// MaxText records the running mean after each batch of an evaluation, with the batch's number for a step.
bool IsPartOfEvaluation(const Record& record) {
  return std::ranges::any_of(record.metrics,
                             [](const auto& metric) { return metric.first == "eval/step_time_seconds"; });
}

// Any line of any file may be a record or a log's. True if MaxText emptied the file, as it does when it evaluates.
bool ReadHistoryFile(const Path& file, bool of_one_run, CurveCollector& recorded, LogReader& log, History& run) {
  RecordParser parser;
  std::optional<std::string> run_name;
  bool emptied = false;
  int64_t number = 0, records = 0, others = 0, first_other = 0;
  ForEachLine(file, [&](std::string_view line, bool ended) {
    ++number;
    const Record* record = parser.Parse(line);
    if (record == nullptr || record->metrics.empty()) {
      if (records > 0 && (!ended || line.find_first_not_of(" \t") == line.npos)) return;
      if (!line.empty() && others++ == 0) first_other = number;
      return log.Add(line, ended);
    }
    ++records;
    if (!run_name) run_name = record->run_name;
    if (records == 1 && IsPartOfEvaluation(*record)) emptied = true;
    Require(of_one_run || *run_name == record->run_name,
            "the file has records of the runs {:?} and {:?}. Name their folders, or give each its own metrics_file",
            *run_name, record->run_name);
    if (IsPartOfEvaluation(*record)) return;
    if (record->is_wefts) log.IgnoreMetrics();
    for (const auto& [tag, value] : record->metrics) recorded.Add(tag, {record->step, value});
  });
  if (records > 0 && others > 0) {
    run.notes.push_back(fmt::format("{}:{}: this line{} not a record of metrics", file.string(), first_other,
                                    others == 1 ? " is" : fmt::format(" and {} more are", others - 1)));
  }
  return emptied;
}

void ReadFolder(const Path& folder, size_t most_samples, History& run) {
  run.samples = ReadSamples(folder, most_samples);
  if (const std::optional<GoodputTotals> totals = ReadGoodput(folder / "goodput.jsonl")) {
    run.starts = totals->starts;
    for (size_t i = 0; i < totals->seconds.size(); ++i) {
      run.phases.emplace_back(Describe(static_cast<Phase>(i)), totals->seconds[i]);
    }
  }
  try {
    if (Inspect(folder / "config.yml").is_file()) run.config = ReadSettings(folder / "config.yml");
  } catch (const Error& error) {
    run.notes.emplace_back(error.what());
  }
}

}  // namespace

History ReadHistory(const Source& source, size_t runs_on_page) {
  History run{.name = source.name, .source = source.files.empty() ? "" : source.path.string()};
  CurveCollector recorded;
  LogReader log(run, std::clamp<size_t>((24 << 20) / runs_on_page, 128 << 10, 4 << 20));
  bool emptied = false;
  for (const FileInfo& file : source.files) emptied |= ReadHistoryFile(file.path, source.is_folder, recorded, log, run);
  run.curves = std::move(recorded).Finish();
  std::move(log).Finish();
  if (emptied && !run.rounded && !run[kLoss].empty() && run[kLoss][0].step > 0) {
    run.notes.push_back(fmt::format(
        "MaxText empties its metrics_file at each evaluation, so this begins at step {}. Its log has the steps before",
        run[kLoss][0].step));
  }
  if (source.files.empty()) return run;
  if (source.is_folder) ReadFolder(source.path, runs_on_page <= 8 ? 16 : 2, run);
  Require(!source.named || run.recognized(),
          "{} has no line of Weft or MaxText. A log has lines with `completed step: 0, seconds:`, and a metrics file "
          "has one JSON object a line, with \"step\" and \"learning/loss\"",
          source.path.string());
  return run;
}

}  // namespace weft::view
