#pragma once

#include <optional>

#include "weft/base/files.h"

namespace weft::orbax {

inline constexpr const char* kUsualItem = "items";
inline constexpr const char* kTreeMetadata = "_METADATA";
inline constexpr const char* kStepMetadata = "_CHECKPOINT_METADATA";
inline constexpr const char* kCommitMark = "commit_success.txt";

// The folder of arrays that a user means by naming it, its step, or the checkpoints/ or the run whose newest finished
// step that is. Nothing if what is there is not Orbax's. Throws if a step that is named was never finished.
std::optional<Path> FindTree(const Path& user_path);

}  // namespace weft::orbax
