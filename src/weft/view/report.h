#pragma once

#include "weft/view/cases.h"
#include "weft/view/figures.h"

namespace weft::view {

struct Report {
  std::string data;  // JSON, for the page.
  std::string text;  // For a terminal.
  int cases = 0;
  int compared = 0;   // Cases in which some run has losses or step times to lay beside the baseline's.
  int regressed = 0;  // Cases with a figure that is worse.
};

// Reads one case at a time. Cases of files that are no trainer's are left out.
Report MakeReport(std::span<const Case> cases, const Tolerance& tolerance = {});

// The page with that data. Given none, it asks the server that it came from, and goes on asking.
std::string PageWith(std::string_view data);

// Writes report.html in a run's folder. It does not throw, and leaves to `weft report` what would take long.
void LeaveReport(const Path& folder, std::string_view fault = {}) noexcept;

}  // namespace weft::view
