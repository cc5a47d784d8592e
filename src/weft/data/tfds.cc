#include "weft/data/tfds.h"

#include <algorithm>
#include <cstdlib>
#include <ranges>

#include "weft/base/error.h"
#include "weft/base/glob.h"
#include "weft/base/log.h"

namespace weft {
namespace {

std::vector<int64_t> VersionOf(const Path& folder) {
  const std::string name = folder.filename();
  std::vector<int64_t> numbers;
  for (const auto part : std::views::split(name, '.')) numbers.push_back(std::strtoll(part.data(), nullptr, 10));
  return numbers;
}

}  // namespace

std::vector<std::string> FindTfdsFiles(const Path& folder, std::string_view name, std::string_view split) {
  Require<UsageError>(split.find_first_of("[+*?") == split.npos && split != "all",
                      "the split {:?} is a slice or a sum, and Weft reads one whole split. Name one, or name the files "
                      "in train_files or eval_files",
                      split);
  const size_t colon = std::min(name.find(':'), name.size());
  const Path versions = folder / name.substr(0, colon) / (colon < name.size() ? name.substr(colon + 1) : "*.*.*");
  const std::vector<Path> found = Glob(versions.string());
  Require(!found.empty(),
          "{} does not exist. Weft reads data sets that are prepared already: check dataset_path, and "
          "dataset_name or eval_dataset_name",
          versions.string());
  const Path version = std::ranges::max(found, {}, VersionOf);

  const Path pattern = version / fmt::format("*-{}.*-[0-9]*-of-[0-9]*", split);
  const std::vector<Path> files = Glob(pattern.string());
  Require(!files.empty(), "{} has no files of the split {:?}. Check train_split or eval_split", version.string(),
          split);
  const std::string first = files[0].string();
  const int64_t expected = std::strtoll(&first[first.rfind("-of-") + 4], nullptr, 10);
  if (std::ssize(files) != expected) {
    Log("warning: {} has {} of the {} files of the split {}", version.string(), files.size(), expected, split);
  }
  return {files.begin(), files.end()};
}

}  // namespace weft
