#pragma once

#include <arrow/result.h>
#include <arrow/type_fwd.h>

#include <vector>

#include "weft/base/files.h"
#include "weft/base/json_writer.h"
#include "weft/base/record_sink.h"

namespace weft {

// Passes the sink's column of one file's batches on to it, or all columns if it takes whole records, row by row.
class ColumnReader {
 public:
  ColumnReader(Path path, RecordSink& sink) : path_(std::move(path)), sink_(sink) {}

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
  void AddWhole(const arrow::RecordBatch& batch);
  template <class Lists>
  void WriteList(const arrow::Array& column, int64_t row);
  void Write(const arrow::Array& column, int64_t row);

  Path path_;
  RecordSink& sink_;
  int64_t rows_ = 0;
  std::vector<int64_t> ids_;
  JsonWriter json_;
};

}  // namespace weft
