#pragma once

#include <cstdint>
#include <map>

#include "weft/base/files.h"

namespace weft {

// Which checkpoints stay when a newer one is published.
struct Retention {
  int64_t newest = 0;  // So many, or all if it is 0.
  int64_t period = 0;  // And those whose step is a multiple of this.
  Path move_to;        // The others go into this folder, if there is one, and are not deleted.
};

// A folder of checkpoints, and how each comes and goes in one step. A checkpoint's manifest is written last. On a disk
// it is then renamed from <step>.draft. A store cannot rename, so there the manifest is the commit marker, and an
// object named <step>.draft says that a step without one is unfinished, and not damaged.
class Catalog {
 public:
  explicit Catalog(Path folder) : folder_(std::move(folder)) {}

  // By step. They may have been damaged since. Throws if the folder holds MaxText's checkpoints instead.
  std::map<int64_t, Path> Published() const;
  bool HasSetAside() const;

  // The folder to write a step's files to. Publish follows once all are synced.
  Path OpenDraft(int64_t step) const;
  void Publish(const Path& draft, int64_t step) const;

  // Keeps a damaged checkpoint under a name that is not a step's, and returns that.
  Path SetAside(int64_t step) const;
  void Remove(int64_t step) const;

  // These two only warn of a fault, as nothing is lost by it.
  void RetireBefore(int64_t step, const Retention& retention) const;
  void RemoveLeftovers() const;

 private:
  Path At(int64_t step, const char* suffix = "") const;
  Path Unused(int64_t step, const char* suffix) const;
  void Vacate(int64_t step) const;
  Path Move(int64_t step, const Path& wanted) const;

  Path folder_;
};

// Throws if the folder is one of MaxText's checkpoints.
void RefuseOrbax(const Path& folder);

}  // namespace weft
