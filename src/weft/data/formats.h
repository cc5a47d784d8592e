#pragma once

#include <functional>
#include <optional>
#include <string>

#include "weft/base/text.h"
#include "weft/data/corpus.h"

namespace weft {

// Why the file is no source of documents, as in "compressed with gzip", with what to do about it.
struct Unreadable {
  std::string kind;
  std::string fix;
};
std::optional<Unreadable> WhyUnreadable(const Path& file, const CorpusOptions& options);

bool IsJsonLines(const Path& file);

// Streams the lines that are not blank, each with its number.
void ReadLines(const Path& file, TextReader& reader, const std::function<void(std::string_view, int64_t)>& visit);

// Streams the documents of one file, in the format that its name gives, and returns how many were blank.
int64_t ReadDocuments(const DataFile& file, TextReader& reader, const CorpusOptions& options,
                      const std::function<void(const Passage&)>& visit);

}  // namespace weft
