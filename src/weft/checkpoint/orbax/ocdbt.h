#pragma once

#include "weft/checkpoint/orbax/store.h"

namespace weft::orbax {

inline constexpr const char* kOcdbtManifest = "manifest.ocdbt";

// The newest version of the B+tree that TensorStore keeps in the folder. It reads the nodes, and no large value.
// The format is at https://google.github.io/tensorstore/kvstore/ocdbt/
Values ReadOcdbt(const Path& folder);

}  // namespace weft::orbax
