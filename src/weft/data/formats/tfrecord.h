#pragma once

#include <string_view>

#include "weft/base/files.h"
#include "weft/base/record_sink.h"

namespace weft {

// Whether the bytes start with a length and its checksum.
bool IsTfRecord(std::string_view head);

void ReadTfRecord(const Path& path, RecordSink& sink);

}  // namespace weft
