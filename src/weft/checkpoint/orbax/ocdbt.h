#pragma once

#include "weft/checkpoint/orbax/store.h"

namespace weft::orbax {

inline constexpr const char* kOcdbtManifest = "manifest.ocdbt";
inline constexpr std::string_view kManifestMagic = "\x0c\xdb\x3a\x2a";
inline constexpr std::string_view kNodeMagic = "\x0c\xdb\x20\xde";

// The newest version of the B+tree that TensorStore keeps in the folder. It reads the nodes, and no large value.
// The format is at https://google.github.io/tensorstore/kvstore/ocdbt/
Values ReadOcdbt(const Path& folder);

}  // namespace weft::orbax
