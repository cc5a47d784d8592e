#include "weft/data/formats/identify.h"

#include <fnmatch.h>

#include <algorithm>
#include <cctype>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/data/formats/csv.h"
#include "weft/data/formats/riegeli.h"
#include "weft/data/formats/tfrecord.h"
#include "weft/data/shards.h"

namespace weft {
namespace {

using enum FileFormat;

constexpr size_t kHeadBytes = 8192;

// The first name of each format is what messages call it.
constexpr std::pair<std::string_view, FileFormat> kNames[] = {{"json", kJson},
                                                              {"jsonl", kJson},
                                                              {"ndjson", kJson},
                                                              {"jsonlines", kJson},
                                                              {"csv", kCsv},
                                                              {"tsv", kCsv},
                                                              {"parquet", kParquet},
                                                              {"arrow", kArrow},
                                                              {"feather", kArrow},
                                                              {"tfrecord", kTfRecord},
                                                              {"tfrecords", kTfRecord},
                                                              {"arrayrecord", kArrayRecord},
                                                              {"array_record", kArrayRecord}};

std::optional<FileFormat> Lookup(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name, [](const auto& entry) { return entry.first; });
  return found == std::end(kNames) ? std::nullopt : std::optional(found->second);
}

std::string_view NameOf(FileFormat format) {
  return std::ranges::find(kNames, format, [](const auto& entry) { return entry.second; })->first;
}

// In lower case, and looking past compression and a shard's number: "tfrecord" for a.TFRecord-00001-of-00008.gz.
std::string ExtensionOf(const Path& file) {
  std::string extension = file.extension().string();
  extension = extension.substr(0, extension.find('-')).erase(0, 1);
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  const bool packed = extension == "gz" || extension == "gzip" || extension == "zst" || extension == "zstd";
  return packed ? ExtensionOf(file.stem()) : extension;
}

std::optional<FileFormat> BinaryFormat(std::string_view head) {
  if (IsTfRecord(head)) return kTfRecord;
  if (IsRiegeli(head)) return kArrayRecord;
  if (head.starts_with("PAR1\x15")) return kParquet;
  if (head.starts_with({"ARROW1\0", 7}) || head.starts_with("\xff\xff\xff\xff")) return kArrow;
  return std::nullopt;
}

std::string_view SkipBlanks(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kBlanks), text.size()));
}

// The first block of a text, from its first character that is not blank.
class Head {
 public:
  Head(const Path& file, const CorpusOptions& options)
      : stream_(file, options.encoding, TextReader::Faults::kMark), columns_(TellingColumns(options)) {
    stream_.Widen();
    text_ = SkipBlanks(stream_.window());
    line_ = text_.substr(0, text_.find('\n'));
  }

  // An object that is spread over lines and lacks the column, as a config is.
  bool IsSettings() const { return line_.starts_with('{') && IsBlank(line_.substr(1)) && !HasKey(text_); }

  FileFormat Format() const {
    const bool object = line_.starts_with("{\"") && line_.ends_with('}') && line_.find("\":") != line_.npos;
    const bool array = text_.starts_with('[') && SkipBlanks(text_.substr(1)).starts_with('{') && HasKey(text_);
    if (object || array || (line_.starts_with('{') && HasKey(line_))) return kJson;
    return IsCsvHeader(line_, columns_) ? kCsv : kPlainText;
  }

 private:
  bool HasKey(std::string_view text) const {
    const auto has = [&](std::string_view key) { return text.find(fmt::format("\"{}\":", key)) != text.npos; };
    return std::ranges::any_of(columns_, [&](auto name) { return has(name) || has(name.substr(0, name.find('.'))); });
  }

  TextWindow stream_;
  ColumnNames columns_;
  std::string_view text_, line_;
};

}  // namespace

std::vector<std::string_view> TellingColumns(const CorpusOptions& options) {
  if (!options.whole) return {options.column};
  return {options.column, "messages", "conversations", "prompt", "instruction", "question", "problem", "chosen"};
}

Identity Identify(const FileInfo& file, const CorpusOptions& options) {
  const Path& path = file.path;
  if (!file.is_file()) return {{}, "not a regular file", "The data is read more than once, so save it to a file first"};
  if (IsShard(path)) return {{}, "a shard of tokens", "Only training reads shards, which a path or a glob must name"};
  const std::string extension = ExtensionOf(path);
  if (const auto named = Lookup(extension)) {
    const bool settings = path.extension() == ".json" && Head(path, options).IsSettings();
    return {named, settings ? fmt::format("a JSON object without {:?}", options.column) : ""};
  }
  ByteStream bytes(path);
  const std::string_view start = bytes.Peek(kHeadBytes);
  if (const auto binary = BinaryFormat(start)) return {binary};
  if (const auto kind = WhyNotText(start, options.encoding)) {
    return {{}, std::string(*kind), "Unpack or convert it to a format that Weft reads, or leave it out"};
  }
  const FileFormat format = Head(path, options).Format();
  if (format == kPlainText || (extension != "txt" && extension != "md")) return {format};
  // Records would be learnt with their braces and escapes, and the loss would look fine.
  if (options.format.empty()) {
    Log("warning: {} looks like {}, but is read as plain text. To read its records, end its name in .{}", path.string(),
        format == kJson ? "JSON Lines" : "a table", format == kJson ? "jsonl" : "csv");
  }
  return {kPlainText};
}

FileFormat FormatNamed(std::string_view name) {
  const std::optional<FileFormat> format = name == "text" ? kLines : Lookup(name);
  Require<UsageError>(format.has_value(),
                      "{} is no format of data. Those are arrayrecord, tfrecord, parquet, arrow, json, csv and text",
                      name);
  return *format;
}

void RequireFormat(const DataFile& file) {
  ByteStream bytes(file.path);
  const auto require = [&](bool holds, std::string_view kind, std::string_view fix) {
    Require(holds, "{} is to be read as {}, but is {}. {}", file.path.string(), NameOf(file.format), kind, fix);
  };
  require(!bytes.compressed() || file.format == kTfRecord, "compressed as a whole", "Unpack it");
  const std::string_view start = bytes.Peek(kHeadBytes);
  require(!start.starts_with("version https://git-lfs"), "a Git LFS pointer", "`git lfs pull` gets the data");
  const FileFormat found = BinaryFormat(start).value_or(file.format);
  require(found == file.format, NameOf(found), "Correct its name, or the key that gives the format");
}

bool IsCompanion(const Path& file) {
  constexpr const char* kCompanions[] = {
      "dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json", "cache-*.arrow",   "features.json",
      "*.labels.txt",      "*-of-*_index.json",  "_SUCCESS",          "_metadata",  "_common_metadata"};
  return std::ranges::any_of(kCompanions, [&](auto name) { return fnmatch(name, file.filename().c_str(), 0) == 0; });
}

}  // namespace weft
