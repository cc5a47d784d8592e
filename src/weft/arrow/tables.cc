#include "weft/arrow/tables.h"

#include <arrow/ipc/reader.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/exception.h>
#include <parquet/metadata.h>

#include <numeric>

#include "weft/arrow/block_stream.h"
#include "weft/arrow/bounded_pool.h"
#include "weft/arrow/column.h"
#include "weft/arrow/input.h"

namespace weft {
namespace {

constexpr int64_t kBlockBytes = BlockStream::kBlockBytes;

// A file of tables, open to read one column or all.
class Table {
 public:
  Table(const Path& path, RecordSink& sink) : sink_(sink), file_(OpenForArrow(path)), column_(path, sink) {}

  void ReadParquet() try {
    parquet::ReaderProperties properties(BoundedPool());
    properties.enable_buffered_stream();
    properties.set_buffer_size(kBlockBytes);
    properties.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties decoding(/*use_threads=*/false);
    decoding.set_pre_buffer(false);  // It would hold the whole column.
    const auto reader = column_.Take(
        parquet::arrow::FileReader::Make(BoundedPool(), parquet::ParquetFileReader::Open(file_, properties), decoding));
    const std::vector<int> leaves = FindLeaves(*reader);
    const auto metadata = reader->parquet_reader()->metadata();
    for (int group = 0; group < metadata->num_row_groups(); ++group) {
      const int64_t rows = metadata->RowGroup(group)->num_rows();
      int64_t bytes = 0;
      for (const int leaf : leaves) {
        bytes +=
            std::clamp<int64_t>(metadata->RowGroup(group)->ColumnChunk(leaf)->total_uncompressed_size(), 0, 1LL << 40);
      }
      const int64_t row_bytes = std::max<int64_t>(bytes / std::max<int64_t>(rows, 1), 1);
      reader->set_batch_size(std::clamp<int64_t>(kBlockBytes / row_bytes, 1, 256));
      const int64_t before = column_.rows();
      const auto batches = column_.Take(reader->GetRecordBatchReader({group}, leaves));
      while (const auto batch = column_.Take(batches->Next())) {
        Reach(column_.rows(), metadata->num_rows());
        column_.Add(*batch);
      }
      if (column_.rows() - before != rows) column_.Check(arrow::Status::Invalid("a row group is not of its size"));
    }
  } catch (const parquet::ParquetException& fault) {
    column_.Check(arrow::Status::Invalid(fault.what()));
  }

  void ReadIpc() {
    arrow::ipc::IpcReadOptions options;
    options.memory_pool = BoundedPool();
    options.use_threads = false;
    const bool is_file = size_ >= 6 && column_.Take(file_->ReadAt(0, 6))->ToString() == "ARROW1";
    is_file ? ReadIpcFile(options) : ReadIpcStream(options);
  }

 private:
  std::vector<int> FindLeaves(parquet::arrow::FileReader& reader) const {
    if (sink_.whole()) {
      std::vector<int> all(reader.parquet_reader()->metadata()->num_columns());
      std::iota(all.begin(), all.end(), 0);
      return all;
    }
    std::shared_ptr<arrow::Schema> schema;
    column_.Check(reader.GetSchema(&schema));
    const std::vector<int> indices = column_.Find(*schema);
    const parquet::arrow::SchemaField* field = &reader.manifest().schema_fields.at(indices[0]);
    for (const int index : std::span(indices).subspan(1)) field = &field->children.at(index);
    return {(field->is_leaf() ? *field : field->children.at(0)).column_index};
  }

  void ReadIpcFile(arrow::ipc::IpcReadOptions options) {
    const auto open = [&] { return column_.Take(arrow::ipc::RecordBatchFileReader::Open(file_, options)); };
    if (!sink_.whole()) options.included_fields = {column_.Find(*open()->schema())[0]};
    const auto reader = open();
    for (int batch = 0; batch < reader->num_record_batches(); ++batch) {
      Reach(batch, reader->num_record_batches());
      column_.Add(*column_.Take(reader->ReadRecordBatch(batch)));
    }
  }

  void ReadIpcStream(arrow::ipc::IpcReadOptions options) {
    std::shared_ptr<arrow::io::InputStream> stream;
    const auto open = [&] {
      stream = std::make_shared<BlockStream>(*file_, size_);
      return column_.Take(arrow::ipc::RecordBatchStreamReader::Open(stream, options));
    };
    if (!sink_.whole()) options.included_fields = {column_.Find(*open()->schema())[0]};
    const auto reader = open();
    int64_t end = column_.Take(stream->Tell());  // Of the last message.
    while (const auto batch = column_.Take(reader->Next())) {
      end = column_.Take(stream->Tell());
      Reach(end, size_);
      column_.Add(*batch);
    }
    // Arrow takes the end of the file for the end of the stream, and ignores what follows the mark.
    if (end == size_) sink_.Skip(column_.rows() + 1, "the stream lacks its end mark, so its writer did not finish");
    if (column_.Take(stream->Tell()) < size_) column_.Check(arrow::Status::Invalid("more follows the stream's end"));
  }

  void Reach(int64_t done, int64_t all) { sink_.Reach(static_cast<double>(done) / (static_cast<double>(all) + 1)); }

  RecordSink& sink_;
  std::shared_ptr<arrow::io::RandomAccessFile> file_;
  int64_t size_ = file_->GetSize().ValueOr(0);
  ColumnReader column_;
};

}  // namespace
}  // namespace weft

void WeftReadParquet(const weft::Path& path, weft::RecordSink& sink) { weft::Table(path, sink).ReadParquet(); }
void WeftReadArrow(const weft::Path& path, weft::RecordSink& sink) { weft::Table(path, sink).ReadIpc(); }
