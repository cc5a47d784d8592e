#include "weft/view/report.h"

#include <algorithm>
#include <chrono>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/base/memory.h"
#include "weft/base/version.h"
#include "weft/view/page_data.h"
#include "weft/view/read_history.h"
#include "weft/view/terminal.h"

namespace weft::view {

// The files of page/, which the build embeds.
extern const std::string_view kPageHtml, kPageCss, kPageScript;

namespace {

// A few seconds of reading, after more than two million steps.
constexpr int64_t kMostBytesAfterRun = int64_t{2} << 30;

Comparison Compare(std::string name, std::vector<History> runs, const Tolerance& tolerance) {
  Comparison comparison{std::move(name), std::move(runs)};
  comparison.figures = CompareFigures(comparison.runs, tolerance);
  for (const History& run : std::span(comparison.runs).subspan(1)) {
    comparison.partings.push_back(FindParting(comparison.runs[0], run, tolerance.loss));
  }
  return comparison;
}

bool HasSteps(const History& run) { return !run[kLoss].empty() || !run[kSeconds].empty(); }

std::string DataOf(std::string_view cases) {
  const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  return fmt::format(R"({{"version":"{}","written":{},"cases":[{}]}})", Version(), now.time_since_epoch().count(),
                     cases);
}

}  // namespace

Report MakeReport(std::span<const Case> cases, const Tolerance& tolerance) {
  const size_t runs_on_page = cases.size() * cases[0].runs.size();
  Report report;
  for (const auto& [name, sources] : cases) {
    std::vector<History> runs;
    for (const Source& source : sources) {
      History run = ReadHistory(source, runs_on_page);
      // Among cases, such a file is of a run that failed before it began.
      if (run.recognized() || !name.empty()) runs.push_back(std::move(run));
    }
    if (std::ranges::none_of(runs, &History::recognized)) continue;
    const Comparison comparison = Compare(name, std::move(runs), tolerance);
    report.data += (report.cases == 0 ? "" : ",") + ForPage(comparison, runs_on_page);
    report.text += ForTerminal(comparison) + '\n';
    ++report.cases;
    report.compared += HasSteps(comparison.runs[0]) && std::ranges::count_if(comparison.runs, HasSteps) > 1 ? 1 : 0;
    report.regressed += comparison.Count(Verdict::kWorse) > 0 ? 1 : 0;
  }
  Require(report.cases > 0, "no file in {} is a log or metrics of Weft or MaxText",
          cases[0].runs[0].path.parent_path().string());
  report.data = DataOf(report.data);
  return report;
}

std::string PageWith(std::string_view data) {
  return fmt::format(fmt::runtime(kPageHtml), fmt::arg("style", kPageCss), fmt::arg("script", kPageScript),
                     fmt::arg("data", data.empty() ? "null" : data));
}

void LeaveReport(const Path& folder, std::string_view fault) noexcept try {
  const Path file = folder / "report.html";
  SyncLog();
  const Source source = FindCases({&folder, 1})[0].runs[0];
  int64_t bytes = Inspect(folder / "completions.jsonl").size;
  for (const FileInfo& part : source.files) bytes += part.size;
  if (bytes > std::min(kMostBytesAfterRun / (IsUrl(folder) ? 8 : 1), AvailableMemory() / 2)) {
    RemoveAll(file);
    return Log("note: the run has {} of records, so its report is left to `weft report {}`", DescribeBytes(bytes),
               folder.string());
  }
  std::vector<History> runs;
  History& run = runs.emplace_back(ReadHistory(source));
  if (!fault.empty()) {
    run.end = History::End::kFailed;
    run.fault = fmt::format("error: {}", fault);
    run.log += run.fault + '\n';
  }
  WriteFile(file, PageWith(DataOf(ForPage(Compare("", std::move(runs), {}), 1))));
  Log("Report: {}", file.string());
} catch (const std::exception& error) {
  Log("warning: the run has no report: {}", error.what());
}

}  // namespace weft::view
