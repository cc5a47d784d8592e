#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "weft/base/files.h"
#include "weft/hub/repository.h"

namespace weft {

// The files of a data set, in a folder or on the hub, as the `datasets` library's patterns see them.
class FileTree {
 public:
  explicit FileTree(Path folder) : folder_(std::move(folder)) {}
  explicit FileTree(std::unique_ptr<Repository> repository);

  // The names that match, sorted. `*`, `?` and `[a-z]` match within a name, and `**` any number of folders. Hidden
  // files, folders like __pycache__, and files like README.md match only if the pattern asks for them.
  std::vector<std::string> Match(const std::string& pattern);

  // Where the files can be read, after a download if need be.
  std::vector<Path> Get(const std::vector<std::string>& names);

 private:
  const std::vector<std::string>& Under(const Path& prefix, size_t depth);

  Path folder_;
  std::unique_ptr<Repository> repository_;
  std::vector<std::string> listed_;                                     // All of the repository.
  std::map<std::pair<Path, size_t>, std::vector<std::string>> walked_;  // Parts of the folder.
};

}  // namespace weft
