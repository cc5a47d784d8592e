#pragma once

#include <optional>
#include <vector>

#include "weft/config/config.h"
#include "weft/data/corpus.h"
#include "weft/data/mixture.h"
#include "weft/data/shards.h"

namespace weft {

enum class DataUse : uint8_t { kTraining, kEvaluation };

// The files of one part of a mixture: documents, or else shards.
struct DataSource {
  Ingredient named;
  std::optional<Corpus> corpus;
  std::optional<Shards> shards;
  int64_t instance_length = 0;  // Of the rows that OLMo's index cuts the shards into. 0 without one.
};

// The columns that the user names for that data, if any. Examples to evaluate on have those of training unless told.
Strings NamedColumns(const Config& config, DataUse use);

// Finds the files, by whichever keys name them. Those of a data set on the hub are downloaded. With `whole`,
// the corpora give whole records.
std::vector<DataSource> FindSources(const Config& config, DataUse use, bool whole = false);

}  // namespace weft
