#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "weft/data/attachments.h"
#include "weft/data/marked_ids.h"

namespace weft {

// One row of a Batch, all zeros at first.
struct Row {
  // Writes the segment after the last: `ids` but its last as the inputs, and `ids` but its first as the targets.
  // They may be marked.
  void AddSegment(std::span<const int32_t> ids) {
    ++count;
    for (int32_t i = 0; i + 1 < std::ssize(ids); ++i, ++filled) {
      inputs[filled] = IdOf(ids[i]);
      targets[filled] = IdOf(ids[i + 1]);
      positions[filled] = i;
      segments[filled] = count;
      scored[filled] = IsScored(ids[i + 1]) ? 1 : 0;
    }
  }

  std::span<int32_t> inputs, targets, positions, segments, scored;
  int64_t filled = 0;
  int32_t count = 0;
};

// Of one epoch.
struct RowFacts {
  int64_t rows = 0;
  std::optional<int64_t> documents;  // Shards may not say where they are.
  int64_t tokens = 0;                // With BOS and EOS.
  int64_t targets = 0;               // Places in the rows that are not padding.
  int64_t long_documents = 0;        // That do not fit a row.
  int64_t dropped_tokens = 0;
  int64_t scored = 0;   // Of the targets, if the documents are examples.
  int64_t useless = 0;  // Examples that are left out, as nothing to learn from fits a row.
  std::string_view noun = "document";
  int64_t shards = 0;       // Files, if the rows are cut from those.
  std::string fingerprint;  // Of the tokens.
  ByKind attachments{};
  ByKind most_pieces{};  // That those of one row have.
};

// Rows of one length, which can be read in any order and by many threads at once.
class Rows {
 public:
  virtual ~Rows() = default;

  const RowFacts& facts() const { return facts_; }
  virtual void Read(int64_t number, Row row) const = 0;

  // Of the segments that have some.
  virtual std::vector<PlacedAttachments> AttachmentsOf(int64_t /*number*/) const { return {}; }

  // Whether a read is a request to a store, and so mostly a wait.
  virtual bool remote() const { return false; }

  // How many documents there are of each length in tokens, where that is known.
  virtual std::map<int64_t, int64_t> DocumentLengths() const { return {}; }

 protected:
  RowFacts facts_;
};

}  // namespace weft
