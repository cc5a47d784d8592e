#pragma once

#include <string_view>

#include "weft/base/record_sink.h"
#include "weft/data/formats/text_window.h"

namespace weft {

// Whether the line is the header of a table with this column and others.
bool IsCsvHeader(std::string_view line, std::string_view column);

// A table with a header, which shows whether commas, tabs, semicolons or bars part the fields. Arrow's reader is of no
// use here: it counts rows rather than lines, and lets a stray quote swallow the rows after it.
void ReadCsv(TextWindow& text, RecordSink& sink);

}  // namespace weft
