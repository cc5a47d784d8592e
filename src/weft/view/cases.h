#pragma once

#include <span>
#include <string>
#include <vector>

#include "weft/base/files.h"

namespace weft::view {

// Where a run's history is.
struct Source {
  std::string name;
  Path path;
  std::vector<FileInfo> files;  // Its metrics and logs. None if a folder of cases lacks this run.
  bool is_folder = false;
  bool named = false;  // By the user, and not merely found in a folder.
};

// Runs to be laid side by side. The first is the baseline.
struct Case {
  std::string name;
  std::vector<Source> runs;
};

// Each path is a run's folder, a log, a metrics file, or a folder of those. Two or more folders of runs give a case for
// each name in them. Anything else gives one case of all the runs.
std::vector<Case> FindCases(std::span<const Path> paths);

}  // namespace weft::view
