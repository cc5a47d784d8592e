#pragma once

#include <string>
#include <vector>

#include "weft/data/corpus.h"

namespace weft {

// The files of documents that the patterns name, in order and each once. Logs those that it passes over.
std::vector<DataFile> FindFiles(const CorpusOptions& options);

// The first few, and how many more there are.
std::string Summarize(const std::vector<std::string>& items);

}  // namespace weft
