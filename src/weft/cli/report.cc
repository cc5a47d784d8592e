#include "weft/view/report.h"

#include <unistd.h>

#include <iostream>
#include <ranges>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/cli/commands.h"
#include "weft/config/words.h"
#include "weft/config/yaml.h"
#include "weft/view/watcher.h"

namespace weft {
namespace {

struct ReportArguments {
  std::vector<Path> runs;
  Path output;
  view::Tolerance tolerance;
  std::optional<int> port;
  bool check = false, watch = false;
};

void ReadTolerance(const std::string& list, view::Tolerance& tolerance) {
  const std::map<std::string, double*> kinds{
      {"loss", &tolerance.loss}, {"speed", &tolerance.speed}, {"memory", &tolerance.memory}};
  for (const auto part : std::views::split(list, ',')) {
    const std::string item(part.begin(), part.end());
    const auto kind = kinds.find(item.substr(0, item.find('=')));
    const std::string number = item.substr(0, item.find_last_not_of('%') + 1).substr(item.find('=') + 1);
    const double percent = Yaml::Scalar(number).AsDouble().value_or(-1);
    Require<UsageError>(
        kind != kinds.end() && percent >= 0,
        "--tolerance takes percentages for loss, speed or memory, as in loss=0.5,speed=10, and not {:?}", item);
    *kind->second = percent;
  }
}

ReportArguments ReadReportArguments(std::span<const std::string> args) {
  ReportArguments read;
  for (size_t i = 0; i < args.size(); ++i) {
    const std::string& arg = args[i];
    const std::string option = arg.substr(0, arg.find('='));
    const auto value = [&] {
      std::string text = option != arg ? arg.substr(option.size() + 1) : ++i < args.size() ? args[i] : "";
      Require<UsageError>(!text.empty(), "{} needs a value. `weft help report` has examples", option);
      return text;
    };
    if (arg == "--check") {
      read.check = true;
    } else if (arg == "--watch") {
      read.watch = true;
    } else if (option == "-o" || option == "--output") {
      read.output = value();
      // Or a slip in the order of the arguments would overwrite a log.
      Require<UsageError>(Contains(".html|.htm", Lower(read.output.extension().string())),
                          "{} names the page, which must end in .html, and {} does not", option, read.output.string());
    } else if (option == "--tolerance") {
      ReadTolerance(value(), read.tolerance);
    } else if (option == "--port") {
      const int64_t port = Yaml::Scalar(value()).AsInt().value_or(-1);
      Require<UsageError>(port >= 0 && port <= 65535, "--port takes a number from 0, for any free one, to 65535");
      read.port = static_cast<int>(port);
    } else {
      Require<UsageError>(!arg.starts_with('-'),
                          "unknown option {}; weft report has -o, --check, --tolerance, --watch and --port", arg);
      read.runs.emplace_back(arg);
    }
  }
  Require<UsageError>(!read.runs.empty(), "name a run's folder, a log or a metrics file, as in `weft report out/a`");
  Require<UsageError>(!read.watch || (!read.check && read.output.empty()), "--watch goes with neither --check nor -o");
  Require<UsageError>(read.watch || !read.port, "--port is for --watch");
  return read;
}

[[noreturn]] void WatchRuns(const ReportArguments& arguments) {
  const view::Watcher watcher(arguments.runs, arguments.tolerance, arguments.port.value_or(8765));
  for (const Path& run : arguments.runs) {
    if (!Inspect(run).exists()) Log("note: {} does not exist yet, and the page waits for it", run.string());
  }
  Log("The report is at {}/ until Ctrl-C", watcher.url());
  while (true) pause();
}

}  // namespace

int ReportCommand(std::span<const std::string> args) {
  ReportArguments arguments = ReadReportArguments(args);
  if (arguments.watch) WatchRuns(arguments);
  const view::Report report = view::MakeReport(view::FindCases(arguments.runs), arguments.tolerance);
  if (!arguments.check && arguments.output.empty()) arguments.output = "report.html";
  if (arguments.check) std::cout << report.text << std::flush;
  if (!arguments.output.empty()) {
    if (arguments.output.has_parent_path()) MakeFolder(arguments.output.parent_path());
    WriteFile(arguments.output, view::PageWith(report.data));
    Log("Report: {}", arguments.output.string());
  }
  if (!arguments.check) return 0;
  Require<UsageError>(report.regressed + report.compared > 0,
                      "nothing was compared. --check needs a baseline that took steps, and then the runs to judge");
  const std::string where = report.cases == 1 ? "" : fmt::format(" in {} of {} cases", report.regressed, report.cases);
  std::cout << (report.regressed > 0 ? fmt::format("Regressed{}\n", where) : "No regression\n");
  return report.regressed > 0 ? 1 : 0;
}

}  // namespace weft
