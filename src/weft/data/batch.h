#pragma once

#include <cstdint>
#include <numeric>
#include <string>
#include <string_view>

#include "weft/base/array.h"

namespace weft {

// Every array is int32[rows, length]. Padding is at the tail of a row, and is 0 in all of them.
struct Batch {
  Array inputs;
  Array targets;    // The token after each input, in the same document.
  Array positions;  // From 0 in each segment.
  Array segments;   // 1, 2, ... for the pieces of documents in a row.
  Array scored;     // 1 where the target counts.

  // What a method adds for each token, or the rows' images and sound: [rows, ...], in any dtype.
  std::vector<Array> extras;

  // A process holds only the rows that its devices read: these, in rising order, of a whole batch of `total_rows`.
  std::vector<int64_t> rows;
  int64_t total_rows = 0;
};

inline Batch MakeBatch(const std::vector<int64_t>& rows, int64_t total_rows, int64_t length) {
  const auto zeros = [&] { return Array(kI32, {std::ssize(rows), length}); };
  return {zeros(), zeros(), zeros(), zeros(), zeros(), {}, rows, total_rows};
}

// With all its rows.
inline Batch MakeBatch(int64_t total_rows, int64_t length) {
  std::vector<int64_t> rows(total_rows);
  std::iota(rows.begin(), rows.end(), 0);
  return MakeBatch(rows, total_rows, length);
}

class BatchSource {
 public:
  virtual ~BatchSource() = default;

  // Fills the caller's arrays, or returns false once the data has run out. A last partial batch is padded.
  virtual bool Next(Batch& batch) = 0;

  // Whether Next fills the extras too.
  virtual bool fills_extras() const { return false; }

  // The place after the last batch handed out, as a short JSON text.
  virtual std::string Position() const = 0;

  // Goes to a place that Position gave, without reading what lies before it.
  virtual void Seek(std::string_view position) = 0;
};

}  // namespace weft
