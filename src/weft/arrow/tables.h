#pragma once

#include "weft/base/files.h"
#include "weft/base/record_sink.h"

// Each streams one column of a file into the sink. Call them through WEFT_FROM_ARROW.
extern "C" {
void WeftReadParquet(const weft::Path& path, weft::RecordSink& sink);
// Arrow's IPC file format, or its stream format.
void WeftReadArrow(const weft::Path& path, weft::RecordSink& sink);
}
