#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

// Patterns of file names, by split.
using SplitPatterns = std::map<std::string, std::vector<std::string>>;

// An entry of `configs:` in a data set's card.
struct DatasetConfig {
  std::string name;
  std::string data_dir;
  SplitPatterns data_files;  // If empty, the files' names tell their splits.
  bool is_default = false;
  std::string unknown_option;  // One that changes how the files are read, and that Weft cannot follow.
};

// The YAML between the two lines of dashes that a README.md starts with, or nothing.
std::string_view FrontMatter(std::string_view readme);

std::vector<DatasetConfig> ParseConfigs(std::string_view yaml);

}  // namespace weft
