#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "weft/base/files.h"
#include "weft/base/pieces.h"
#include "weft/checkpoint/manifest.h"

namespace weft {

// Publishes `checkpoints`/<step> whole or not at all, and only then removes older ones, leaving `keep` (0 is all).
// Every process of the cluster calls it with its pieces. On the first, `write_extras`, which may be empty, adds files
// to the folder before it is published.
void SaveCheckpoint(const Path& checkpoints, const Manifest& manifest, const NamedPieces& params,
                    const NamedPieces& optimizer, const std::function<void(const Path& folder)>& write_extras,
                    int64_t keep);

// The published checkpoint with the highest step. Throws if the folder holds MaxText's checkpoints instead.
std::optional<Path> LatestCheckpoint(const Path& checkpoints);

// The checkpoint that a user means by a run's folder, its checkpoints/, a step's folder, or <step>/items.
Path FindCheckpoint(const Path& user_path);

// Throws Damaged unless the files other than tensors, such as the tokenizer, are as they were saved.
void VerifyExtras(const Path& checkpoint);

// Fill the pieces, casting between float types. If a tensor is missing, extra or misshapen, they fill none.
// They throw Damaged if a block that they read is not as it was saved.
void LoadParams(const Path& checkpoint, const NamedPieces& into);
void LoadOptimizer(const Path& checkpoint, const NamedPieces& into);

}  // namespace weft
