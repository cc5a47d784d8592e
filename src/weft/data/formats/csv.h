#pragma once

#include <string_view>
#include <vector>

#include "weft/base/record_sink.h"
#include "weft/data/formats/text_window.h"

namespace weft {

using ColumnNames = std::vector<std::string_view>;

// Whether the line is the header of a table with one of these columns and others.
bool IsCsvHeader(std::string_view line, const ColumnNames& telling);

// A table whose header has one of the `telling` columns, and shows whether commas, tabs, semicolons or bars part the
// fields. Arrow's reader is of no use here: it counts rows rather than lines, and lets a stray quote swallow the rows
// after it.
void ReadCsv(TextWindow& text, const ColumnNames& telling, RecordSink& sink);

}  // namespace weft
