#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "weft/base/files.h"
#include "weft/base/pieces.h"
#include "weft/checkpoint/catalog.h"
#include "weft/checkpoint/manifest.h"

namespace weft {

struct SaveOptions {
  Retention retention;

  // Adds files to the folder before it is published.
  std::function<void(const Path& folder)> write_extras;

  // Throws if `checkpoints` is no longer this run's. It is asked before each change.
  std::function<void()> confirm = [] {};

  // Each process names a folder of its own, and writes there all that it needs to go on.
  bool each_its_own = false;
};

// Publishes `checkpoints`/<step> whole or not at all, and only then retires older ones. Every process of the cluster
// calls it with its pieces. The options' functions run on those that publish: the first, or else each.
void SaveCheckpoint(const Path& checkpoints, Manifest manifest, const NamedPieces& params, const NamedPieces& optimizer,
                    const SaveOptions& options = {});

// The published checkpoint with the highest step. Throws if the folder holds MaxText's checkpoints instead.
std::optional<Path> LatestCheckpoint(const Path& checkpoints);

// The checkpoint that a user means by a run's folder, its checkpoints/, a step's folder, or <step>/items.
Path FindCheckpoint(const Path& user_path);

// Fill the pieces, casting between float types. If a tensor is missing, extra or misshapen, they fill none.
// They throw Damaged if a block that they read is not as it was saved.
void LoadParams(const Path& checkpoint, const NamedPieces& into);
void LoadOptimizer(const Path& checkpoint, const NamedPieces& into);

}  // namespace weft
