#pragma once

#include <memory>

#include "weft/data/cache_entry.h"
#include "weft/data/packer.h"
#include "weft/data/rows.h"

namespace weft {

struct PackOptions {
  int64_t length = 0;
  PackingType packing = PackingType::kBestFit;
  int64_t max_segments = 0;  // In a row. No limit unless positive.
  bool truncate = false;     // Drops what a document has past one row.
  bool joined = false;       // With kConcat: a row is one segment, and a document's last token predicts the next one.
  bool shuffle = true;
  uint64_t seed = 0;
  int64_t max_prompt = 0;  // Of a pair.

  // This share of the documents is held out, and the rows have either those or the others.
  double held_out_share = 0;
  bool held_out = false;
};

// An entry beside that of TokenizeDocuments, whose records are rows of Segments. An example is never split: its
// Segment has its number, and its length in the row.
std::shared_ptr<CacheEntry> PackDocuments(const CacheEntry& documents, const PackOptions& options);

// Both entries are on disk, so memory does not grow with the corpus.
class PackedRows final : public Rows {
 public:
  PackedRows(std::shared_ptr<const CacheEntry> documents, std::shared_ptr<const CacheEntry> index);

  void Read(int64_t number, Row row) const override;
  std::vector<PlacedAttachments> AttachmentsOf(int64_t number) const override;
  std::map<int64_t, int64_t> DocumentLengths() const override;

 private:
  std::shared_ptr<const CacheEntry> documents_, index_;
  bool joined_, examples_;
  int64_t max_prompt_;
};

}  // namespace weft
