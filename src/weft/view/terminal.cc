#include "weft/view/terminal.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "weft/report/table.h"
#include "weft/view/settings.h"

namespace weft::view {
namespace {

// On one line, with nothing that a terminal would obey.
std::string Printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char byte) { return byte < ' ' || byte == 0x7f; }, '?');
  return text;
}

std::string OrDash(const std::string& value) { return value.empty() ? "-" : Printable(value); }

std::string_view WordFor(const Cell& cell) {
  constexpr std::string_view kWords[] = {"", "noise", "better", "WORSE"};
  if (cell.verdict == Verdict::kNoise && cell.difference == "0") return "same";
  return cell.verdict == Verdict::kNotJudged && !cell.reason.empty() ? "not judged"
                                                                     : kWords[static_cast<int>(cell.verdict)];
}

std::string TableOf(const Comparison& comparison) {
  TableRows rows{{"Metric"}};
  for (const History& run : comparison.runs) {
    rows[0].push_back(Printable(run.name));
    if (rows[0].size() > 2) rows[0].insert(rows[0].end(), {"Diff", "", ""});
  }
  for (const Figure& figure : comparison.figures) {
    if (figure.label == "Device" || figure.label == "Mesh") continue;  // Too wide.
    std::vector<std::string>& row = rows.emplace_back(1, figure.label);
    for (const Cell& cell : figure.cells) {
      row.push_back(OrDash(cell.value));
      if (row.size() > 2) row.insert(row.end(), {cell.difference, cell.percent, std::string(WordFor(cell))});
    }
  }
  return FormatTable(rows, 1);
}

}  // namespace

std::string ForTerminal(const Comparison& comparison) {
  std::string text =
      (comparison.name.empty() ? "" : fmt::format("Case {}\n", Printable(comparison.name))) + TableOf(comparison);
  const auto add_line = [&](std::string line) { text += Printable(std::move(line)) + '\n'; };
  for (size_t i = 0; i < comparison.runs.size(); ++i) {
    const History& run = comparison.runs[i];
    if (i > 0) add_line((comparison.runs.size() > 2 ? run.name + ": " : "") + comparison.partings[i - 1].words);
    if (run.end == History::End::kFailed) add_line(fmt::format("{} failed: {}", run.name, run.fault));
    for (const std::string& note : run.notes) add_line(fmt::format("{}: {}", run.name, note));
  }
  for (const KeyRow& row : CompareSettings(comparison.runs)) {
    if (row.kind != KeyRow::Kind::kDiffers) continue;
    std::vector<std::string> values;
    for (const Setting* setting : row.settings) values.push_back(setting == nullptr ? "-" : setting->value);
    const std::string all = fmt::to_string(fmt::join(values, " -> "));
    add_line(all.size() > 200 ? row.key + " differs" : fmt::format("{}: {}", row.key, all));
  }
  return text;
}

}  // namespace weft::view
