#pragma once

#include "weft/base/files.h"
#include "weft/base/record_sink.h"

namespace weft {

void ReadArrayRecord(const Path& path, RecordSink& sink);

}  // namespace weft
