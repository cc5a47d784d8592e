#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weft/base/files.h"

namespace weft {

struct CorpusOptions {
  std::vector<std::string> patterns;  // Files, folders and globs.
  std::string column = "text";        // Of records. `a.b` is the field b of a column a.
  std::string encoding;               // Of files that are not Unicode.
  Path output_folder;                 // Never entered from a folder above it, so that a run does not read its own log.
  int64_t max_bad_records = 0;
  // Of every file, as grain_file_type and Hugging Face's builders call it: arrayrecord, tfrecord, parquet, arrow, json,
  // csv, or text, which is a document a line. If empty, each file's name or content tells.
  std::string format;
  bool whole = false;  // The text of a passage is then its whole record, as a JSON object. Plain text is an error.
};

enum class FileFormat : uint8_t { kPlainText, kLines, kJson, kCsv, kParquet, kArrow, kTfRecord, kArrayRecord };

struct DataFile : FileInfo {
  // As in "a.jsonl:12" or, for a format without lines, "a.parquet, record 12".
  std::string Where(int64_t line) const;
  bool HasRecords() const { return format != FileFormat::kPlainText && format != FileFormat::kLines; }

  FileFormat format = FileFormat::kPlainText;
};

// A document, or part of a long plain text in whole characters. It is valid during the call that it is passed to.
struct Passage {
  std::string_view text;
  std::span<const int32_t> ids;  // In place of the text, from a column of tokens. None is negative.
  bool ends_document;
  const DataFile* file;
  int64_t line;  // Where it starts, or the number of its record. Both count from 1.
};

// The text of a passage, for a command that has no use for tokens.
std::string_view RequireText(const Passage& passage);

// The records that gave no document.
struct LeftOut {
  int64_t blank = 0;
  int64_t bad = 0;
};

// Logs the `count`th bad record, or fails if that is more than `most`.
void ReportBadRecord(std::string_view where, std::string_view fault, int64_t count, int64_t most);

// The documents in a set of files: one in a plain text, and one a record in the other formats.
class Corpus {
 public:
  using Visit = std::function<void(const Passage&)>;

  // Finds the files, and logs those that it passes over.
  explicit Corpus(CorpusOptions options);

  const CorpusOptions& options() const { return options_; }
  const std::vector<DataFile>& files() const { return files_; }
  void ReadOnlyTheColumn() { options_.whole = false; }
  void ReadWholeRecords() { options_.whole = true; }
  int64_t bytes() const { return bytes_; }  // As stored.

  // Streams every document that is not blank, in order, showing `activity` and the progress. Fails if there is none.
  void Read(std::string_view activity, const Visit& visit) const;

  // The same for one of files(), with no progress shown; threads may call it at once. It adds to `left_out`, logs each
  // bad record, and fails on the one that takes `left_out.bad` past max_bad_records.
  void Read(const DataFile& file, LeftOut& left_out, const Visit& visit) const;

 private:
  CorpusOptions options_;
  std::vector<DataFile> files_;
  int64_t bytes_ = 0;
};

}  // namespace weft
