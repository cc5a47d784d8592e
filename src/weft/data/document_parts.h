#pragma once

#include "weft/data/attachments.h"
#include "weft/data/cache_entry.h"
#include "weft/data/corpus.h"

// How documents lie in a CacheEntry. Its values are int32_t, and a document is one record of ids or, if the entry has
// attachments, one record for each DocumentPart.
namespace weft {

enum class DocumentPart : uint8_t { kIds, kItems, kMarks, kBytes, kSources, kCount };

struct DocumentNotes {
  int64_t parts() const { return attached != 0 ? static_cast<int64_t>(DocumentPart::kCount) : 1; }

  // How far the work has come: whole files, and documents of the next.
  int64_t files = 0, documents_of_file = 0;
  LeftOut left_out;  // Of those whole files.

  int64_t vocab_size = 0;    // The least that holds every token.
  uint64_t fingerprint = 0;  // Of the documents' content, in order. Paths, dates and line ends play no part.

  int64_t examples = 0;                 // 1 if the documents are marked ids, and 2 if they are pairs of those.
  int64_t malformed = 0, unscored = 0;  // Records that gave no example.

  int64_t attached = 0;
  ByKind attachments{};
  int64_t with_sources = 0;  // Examples that name other files.
};

int64_t CountDocuments(const CacheEntry& documents);

// Visits where each document's ids begin and end among the values.
void ForEachDocument(const CacheEntry& documents, const std::function<void(int64_t first, int64_t end)>& visit);

// After the record of an example's ids.
void AppendAttachments(CacheEntry& documents, const Attachments& attachments);

std::vector<int32_t> ReadIds(const CacheEntry& documents, int64_t number);
std::vector<AttachedFile> ReadItems(const CacheEntry& documents, int64_t number);
Attachments ReadAttachments(const CacheEntry& documents, int64_t number);  // Without their sources.

// A file that an example names, and that is no longer as it was read. Empty if there is none.
Path ChangedSource(const CacheEntry& documents);

}  // namespace weft
