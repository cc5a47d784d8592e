#pragma once

#include <deque>
#include <mutex>
#include <string>

#include "weft/base/files.h"

namespace weft {

// Files that are appended to by one thread and synced by another, for which the first does not wait.
class RecordFiles {
 public:
  void Open(const Path& path) { files_.emplace_back(path, File::Mode::kAppend); }
  void Append(std::string_view bytes);
  void Sync();

 private:
  void WriteHeld();

  std::deque<File> files_;
  std::string held_;  // What came while the files were being synced.
  std::mutex files_mutex_, held_mutex_;
};

}  // namespace weft
