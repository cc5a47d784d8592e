#pragma once

#include "weft/base/record_sink.h"
#include "weft/data/formats/text_stream.h"

namespace weft {

// JSON Lines, or records that are spread over lines, in an array or one after another.
void ReadJson(TextStream& text, RecordSink& sink);

}  // namespace weft
