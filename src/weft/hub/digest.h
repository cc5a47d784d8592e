#pragma once

#include <string>
#include <string_view>

#include "weft/base/files.h"

namespace weft {

// The hub names a large file by its SHA-256, and any other as git does. Both are in hexadecimal.
std::string Sha256(const Path& path);
std::string GitSha1(const Path& path);

std::string Sha256OfText(std::string_view text);

}  // namespace weft
