#pragma once

#include <cstdint>
#include <optional>

#include "weft/base/files.h"

namespace weft {

// Throws Damaged unless the checkpoint is as it was saved. Several readers may each check a share of it.
void Verify(const Path& checkpoint, int reader = 0, int readers = 1);

// The same for the files other than tensors, such as the tokenizer.
void VerifyExtras(const Path& checkpoint);

// The newest checkpoint that is whole, after the damaged ones above it are named and set aside. `elsewhere` is a step
// that the caller can get from another place, and it is given nothing older. Rather than leave a run with nothing where
// it had something, this fails and moves none. Every process calls it, and they share the reading.
std::optional<Path> Recover(const Path& checkpoints, std::optional<int64_t> elsewhere = {});

}  // namespace weft
