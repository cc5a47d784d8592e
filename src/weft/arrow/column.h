#pragma once

#include <arrow/memory_pool.h>
#include <arrow/result.h>
#include <arrow/type_fwd.h>

#include <vector>

#include "weft/base/files.h"
#include "weft/base/record_sink.h"

namespace weft {

// Passes the sink's column of one file's batches on to it, row by row.
class ColumnReader {
 public:
  ColumnReader(Path path, int64_t file_bytes, RecordSink& sink);

  // For decoding. It has a cap, so that a small file cannot unpack into all memory.
  arrow::MemoryPool* pool() { return &capped_; }
  int64_t rows() const { return rows_; }

  // The column's index, and then its index within each struct. Fails unless it is there, and holds text or ids.
  std::vector<int> Find(const arrow::Schema& schema) const;
  void Add(const arrow::RecordBatch& batch);

  void Check(const arrow::Status& status) const;
  template <class T>
  T Take(arrow::Result<T> result) const {
    Check(result.status());
    return result.MoveValueUnsafe();
  }

 private:
  template <class Lists>
  Cell IdsAt(const Lists& lists, int64_t row);
  Cell CellAt(const arrow::Array& column, int64_t row);

  Path path_;
  RecordSink& sink_;
  arrow::ProxyMemoryPool counted_{arrow::system_memory_pool()};
  arrow::CappedMemoryPool capped_;
  int64_t rows_ = 0;
  std::vector<int64_t> ids_;
};

}  // namespace weft
