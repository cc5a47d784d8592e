#pragma once

#include "weft/weft.h"

namespace weft {

// Writes all the records to a JSON Lines file in `folder` that is named after its content, and returns that. A run then
// treats them as any file: it shuffles and packs them, resumes exactly, and refuses to resume on others.
std::filesystem::path KeepRecords(const Records& records, std::string_view name, const std::filesystem::path& folder);

}  // namespace weft
