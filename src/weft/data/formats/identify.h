#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "weft/data/corpus.h"

namespace weft {

// The columns by any of which records are told from settings, and a table's header from its title.
std::vector<std::string_view> TellingColumns(const CorpusOptions& options);

// What a file is. Without a format it is no source of documents.
struct Identity {
  std::optional<FileFormat> format;
  std::string kind;  // As in "a zip archive". Only for a file that is passed over in a folder.
  std::string fix;
};

// A name that says records is believed, so that a damaged file is an error rather than something to pass over.
Identity Identify(const FileInfo& file, const CorpusOptions& options);

// The format that CorpusOptions::format names.
FileFormat FormatNamed(std::string_view name);

// Fails if the file's first bytes show that it is something else than its binary format.
void RequireFormat(const DataFile& file);

// Whether it is one of the files that `datasets`, TFDS and Spark leave beside their data.
bool IsCompanion(const Path& file);

}  // namespace weft
