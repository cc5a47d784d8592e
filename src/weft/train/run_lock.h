#pragma once

#include <memory>
#include <optional>

#include "weft/base/files.h"

namespace weft {

// Keeps other runs out of a folder for as long as this process lives. It fails if another has the folder.
class RunLock {
 public:
  explicit RunLock(const Path& folder);
  ~RunLock();

  // Fails if another run has taken over a folder in a store, as it may when this one stood still. Any thread may ask.
  void Confirm() const;

 private:
  class Lease;

  std::optional<File> file_;
  std::unique_ptr<Lease> lease_;
};

}  // namespace weft
