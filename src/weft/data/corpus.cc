#include "weft/data/corpus.h"

#include <algorithm>
#include <utility>

#include "weft/arrow/tables.h"
#include "weft/base/arrow_module.h"
#include "weft/base/log.h"
#include "weft/base/memory.h"
#include "weft/data/find_files.h"
#include "weft/data/formats/array_record.h"
#include "weft/data/formats/csv.h"
#include "weft/data/formats/identify.h"
#include "weft/data/formats/json.h"
#include "weft/data/formats/tfrecord.h"

namespace weft {
namespace {

using enum FileFormat;

bool HasLines(FileFormat format) {
  return format == kPlainText || format == kLines || format == kJson || format == kCsv;
}

// Turns one file into passages.
class FileReader final : public RecordSink {
 public:
  FileReader(const DataFile& file, const CorpusOptions& options, LeftOut& left_out, const Corpus::Visit& visit)
      : RecordSink(options.column, options.whole), file_(file), options_(options), left_out_(left_out), visit_(visit) {}

  double share_read() const { return share_read_; }

  void Read() {
    Require(!whole() || file_.HasRecords(),
            "{} is plain text, and this needs records. Name a file of JSON, CSV, Parquet or the like",
            file_.path.string());
    if (file_.format == kPlainText) return ReadPlainText();
    if (HasLines(file_.format)) {
      TextWindow text(file_.path, options_.encoding, TextReader::Faults::kMark);
      if (file_.format == kJson) return ReadJson(text, *this);
      if (file_.format == kCsv) return ReadCsv(text, TellingColumns(options_), *this);
      return ReadEachLine(text);
    }
    RequireFormat(file_);
    if (file_.format == kTfRecord) return ReadTfRecord(file_.path, *this);
    if (file_.format == kArrayRecord) return ReadArrayRecord(file_.path, *this);
    (file_.format == kParquet ? WEFT_FROM_ARROW(WeftReadParquet) : WEFT_FROM_ARROW(WeftReadArrow))(file_.path, *this);
  }

  void Add(int64_t place, Cell cell) override {
    if (std::ssize(cell.text) > kMostRecordBytes) {
      return Skip(place, fmt::format("it is longer than the limit of {}", DescribeBytes(kMostRecordBytes)));
    }
    if (!HasLines(file_.format) && ScanUtf8(cell.text).valid < cell.text.size()) {
      return Skip(place, whole() ? "it holds bytes that are not UTF-8" : Holds("bytes that are not UTF-8"));
    }
    const auto wrong = std::ranges::find_if(cell.ids, [](int64_t id) { return id < 0 || id > INT32_MAX; });
    if (wrong != cell.ids.end()) return Skip(place, Holds(fmt::format("a list with {}", *wrong)));
    if (cell.ids.empty() && IsBlank(cell.text)) {
      ++left_out_.blank;
      return;
    }
    ids_.assign(cell.ids.begin(), cell.ids.end());
    visit_({.text = cell.text, .ids = ids_, .ends_document = true, .file = &file_, .line = place});
  }

  void Skip(int64_t place, std::string_view fault) override {
    ReportBadRecord(file_.Where(place), fault, ++left_out_.bad, options_.max_bad_records);
  }

  void Reach(double share) override { share_read_ = std::clamp(share, 0.0, 1.0); }

 private:
  void ReadPlainText() {
    TextWindow text(file_.path, options_.encoding);
    while (IsBlank(text.window())) {
      if (!text.Widen()) return Add(1, {});
    }
    std::string block;
    for (bool last = false; !last;) {
      const int64_t line = text.line();
      block = text.window();
      text.Drop(block.size());
      last = text.AtEnd();
      Reach(text.share_read());
      visit_({.text = block, .ends_document = last, .file = &file_, .line = line});
    }
  }

  void ReadEachLine(TextWindow& text) {
    ReadLines(text, [&](std::string_view line, int64_t number) {
      Reach(text.share_read());
      Parse(number, [&] {
        text.RequireValid(line);
        return Cell{line};
      });
    });
  }

  const DataFile& file_;
  const CorpusOptions& options_;
  LeftOut& left_out_;
  const Corpus::Visit& visit_;
  double share_read_ = 0;
  std::vector<int32_t> ids_;
};

}  // namespace

std::string DataFile::Where(int64_t line) const {
  return fmt::format("{}{}{}", path.string(), HasLines(format) ? ":" : ", record ", line);
}

std::string_view RequireText(const Passage& passage) {
  if (passage.ids.empty()) return passage.text;
  Fail("{}: the column holds token ids, and this needs text. Name a column of text", passage.file->Where(passage.line));
}

void ReportBadRecord(std::string_view where, std::string_view fault, int64_t count, int64_t most) {
  if (count <= most) return Log("warning: skipping {}: {}", where, fault);
  Require(most == 0, "{}: {}. That is one bad record more than max_bad_records={}", where, fault, most);
  Fail("{}: {}. Repair or remove the record, or let max_bad_records=N skip up to N", where, fault);
}

Corpus::Corpus(CorpusOptions options) : options_(std::move(options)), files_(FindFiles(options_)) {
  for (const DataFile& file : files_) bytes_ += file.size;
}

void Corpus::Read(const DataFile& file, LeftOut& left_out, const Visit& visit) const {
  FileReader(file, options_, left_out, visit).Read();
}

void Corpus::Read(std::string_view activity, const Visit& visit) const {
  int64_t bytes_before = 0;
  int64_t shown = -1;
  LeftOut left_out;
  for (const DataFile& file : files_) {
    Visit show_and_visit;
    FileReader reader(file, options_, left_out, show_and_visit);
    show_and_visit = [&](const Passage& passage) {
      const auto bytes_read = static_cast<int64_t>(reader.share_read() * static_cast<double>(file.size));
      const int64_t percent = 100 * (bytes_before + bytes_read) / (bytes_ + 1);
      if (std::exchange(shown, percent) != percent) {
        ShowStatus(fmt::format("{}: {}% of {}", activity, percent, DescribeBytes(bytes_)));
      }
      visit(passage);
    };
    reader.Read();
    bytes_before += file.size;
  }
  ShowStatus("");
  Require(shown >= 0, "the corpus is empty: there is no text in {}. Name data that has some",
          Summarize(options_.patterns));
  for (const auto& [count, kind] : {std::pair(left_out.blank, "blank document"), {left_out.bad, "bad record"}}) {
    if (count > 0) Log("{}: left out {}", activity, Counted(count, kind));
  }
}

}  // namespace weft
