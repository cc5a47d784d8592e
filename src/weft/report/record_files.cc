#include "weft/report/record_files.h"

namespace weft {

void RecordFiles::Append(std::string_view bytes) {
  {
    const std::scoped_lock lock(held_mutex_);
    held_ += bytes;
  }
  if (const std::unique_lock lock(files_mutex_, std::try_to_lock); lock) WriteHeld();
}

void RecordFiles::WriteHeld() {
  std::string bytes;
  {
    const std::scoped_lock lock(held_mutex_);
    bytes.swap(held_);
  }
  for (File& file : files_) file.Write(bytes);
}

void RecordFiles::Sync() {
  const std::scoped_lock lock(files_mutex_);
  WriteHeld();
  for (File& file : files_) file.Sync();
  WriteHeld();
}

}  // namespace weft
