#pragma once

#include <optional>
#include <string>
#include <vector>

#include "weft/data/row_batches.h"
#include "weft/tokenizer/tokenizer.h"

namespace weft {

// A line for each source, for the log.
std::vector<std::string> SummarizeData(const RowBatches& data, int64_t length);

// What `weft data inspect` prints. Control characters are escaped in both forms.
struct DataReport {
  std::string Text() const;
  std::string Json() const;

  const RowBatches& data;
  const std::optional<Tokenizer>& tokenizer;  // Without one, rows are shown as ids.
  const Batch& sample;
  int64_t sample_rows;  // The most to show.
  int64_t rows_per_step, steps_per_epoch, steps;
};

}  // namespace weft
