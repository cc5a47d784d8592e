#pragma once

#include "weft/base/record_sink.h"
#include "weft/data/formats/text_window.h"

namespace weft {

// JSON Lines, or records that are spread over lines, in an array or one after another.
void ReadJson(TextWindow& text, RecordSink& sink);

}  // namespace weft
