#include "weft/data/formats.h"

#include <fmt/ranges.h>
#include <simdjson.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/base/memory.h"
#include "weft/data/shards.h"

namespace weft {
namespace {

using Visit = std::function<void(const Passage&)>;

constexpr int64_t kMostLineBytes = 64 << 20;
constexpr std::string_view kMark = "\xef\xbb\xbf";
constexpr std::string_view kBlanks = " \t\n\v\f\r\x1a";  // The last is DOS's end of file.

bool IsBlank(std::string_view text) { return text.find_first_not_of(kBlanks) == std::string_view::npos; }

std::string ExtensionOf(const Path& file) {
  std::string extension = file.extension().string();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension;
}

// The first line that is not blank, as far as `text` has it.
std::string_view FirstLine(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find('\n'));
}

// Whether the file is an array, or an object spread over many lines. A record with a fault is neither.
bool IsOneJsonValue(const Path& file, const CorpusOptions& options) {
  std::string head;
  TextReader(file, options.encoding).Read(head);
  const std::string_view line = FirstLine(head);
  return line.starts_with('[') || (line.starts_with('{') && IsBlank(line.substr(1)));
}

// Takes one column from lines of JSON Lines. The others are only skipped, so Python's NaN or a huge id does no harm.
class RecordParser {
 public:
  explicit RecordParser(std::string_view column) : column_(column) {}

  // The result is valid until the next call.
  std::string_view TextOf(std::string_view line) try {
    padded_.assign(line).append(simdjson::SIMDJSON_PADDING, ' ');
    simdjson::ondemand::document record = parser_.iterate(padded_.data(), line.size(), padded_.size());
    std::optional<std::string_view> text;
    columns_.clear();
    for (simdjson::ondemand::field field : record.get_object()) {
      if (columns_.emplace_back(field.unescaped_key().value()) != column_) continue;
      if (field.value().type() != simdjson::ondemand::json_type::string) {
        Fail("the column \"{}\" holds {:.60}, not a string. Repair or remove this line, or name another column",
             column_, field.value().raw_json().value());
      }
      text = field.value().get_string().value();
    }
    if (!record.at_end()) throw simdjson::simdjson_error(simdjson::TRAILING_CONTENT);
    Require(text.has_value(),
            "there is no column \"{}\"; this line has {}. Name the one with the text in train_data_columns or "
            "eval_data_columns",
            column_, columns_);
    return *text;
  } catch (const simdjson::simdjson_error& fault) {
    Fail(
        "invalid JSON Lines: each line must be one whole object, like {{\"{}\": \"...\"}}. Repair or remove this one "
        "({})",
        column_, fault.what());
  }

 private:
  std::string_view column_;
  simdjson::ondemand::parser parser_;
  std::string padded_;
  std::vector<std::string_view> columns_;
};

int64_t ReadJsonLines(const DataFile& file, TextReader& reader, std::string_view column, const Visit& visit) {
  RecordParser parser(column);
  int64_t blank = 0;
  ReadLines(file.path, reader, [&](std::string_view line, int64_t number) {
    std::string_view text;
    try {
      text = parser.TextOf(line);
    } catch (const Error& error) {
      Fail("{}: {}", file.Where(number), error.what());
    }
    if (IsBlank(text)) {
      ++blank;
    } else {
      visit({.text = text, .ends_document = true, .file = &file, .line = number});
    }
  });
  return blank;
}

// JSON Lines under another name would be learnt with its braces and escapes, and the loss would look fine.
void WarnIfRecords(const Path& file, std::string_view head, std::string_view column) {
  const std::string_view line = FirstLine(head);
  if (line.starts_with('{') && line.find(fmt::format("\"{}\":", column)) != std::string_view::npos) {
    Log("warning: {} looks like JSON Lines, but is read as plain text. To read its records, end its name in .jsonl",
        file.string());
  }
}

int64_t ReadPlainText(const DataFile& file, TextReader& reader, std::string_view column, const Visit& visit) {
  std::string text;
  for (size_t seen = 0; IsBlank(std::string_view(text).substr(seen));) {
    seen = text.size();
    if (!reader.Read(text)) return 1;
  }
  WarnIfRecords(file.path, text, column);
  std::string next;
  int64_t line = 1;
  for (bool more = true; more; text.swap(next)) {
    next.clear();
    more = reader.Read(next);
    visit({.text = text, .ends_document = !more, .file = &file, .line = line});
    line += std::ranges::count(text, '\n');
  }
  return 0;
}

}  // namespace

bool IsJsonLines(const Path& file) {
  const std::string extension = ExtensionOf(file);
  return extension == ".jsonl" || extension == ".ndjson" || extension == ".jsonlines" || extension == ".json";
}

std::optional<Unreadable> WhyUnreadable(const Path& file, const CorpusOptions& options) {
  if (std::error_code ignored; !is_regular_file(file, ignored)) {
    return Unreadable{"not a regular file", "The data is read more than once, so save it to a file first"};
  }
  if (IsShard(file)) {
    return Unreadable{"a shard of tokens", "Only weft train reads shards, which a path or a glob must name"};
  }
  if (const auto kind = WhyNotText(file, options.encoding)) {
    return Unreadable{std::string(*kind), "Unpack or convert it to plain text or JSON Lines, or leave it out"};
  }
  if (const std::string extension = ExtensionOf(file); extension == ".csv" || extension == ".tsv") {
    return Unreadable{"a table", "Convert it to JSON Lines, or end its name in .txt to train on it as it is"};
  }
  if (IsJsonLines(file) && IsOneJsonValue(file, options)) {
    return Unreadable{"JSON that is not an object a line", "`jq -c '.[]'` turns an array into JSON Lines"};
  }
  return std::nullopt;
}

void ReadLines(const Path& file, TextReader& reader, const std::function<void(std::string_view, int64_t)>& visit) {
  std::string buffer;
  int64_t number = 1;
  for (bool more = true; more;) {
    size_t searched = buffer.size();
    more = reader.Read(buffer);
    if (!more) buffer += '\n';
    for (size_t begin = 0;; begin = searched, ++number) {
      const size_t end = buffer.find('\n', searched);
      std::string_view line = std::string_view(buffer).substr(begin, end - begin);
      if (std::ssize(line) > kMostLineBytes) {
        Fail("{}:{}: the line is longer than the limit of {}. Split it, or give so long a document a text file",
             file.string(), number, DescribeBytes(kMostLineBytes));
      }
      if (end == std::string::npos) {
        buffer.erase(0, begin);
        break;
      }
      searched = end + 1;
      if (line.starts_with(kMark)) line.remove_prefix(kMark.size());  // Files that were joined keep their marks.
      if (!IsBlank(line)) visit(line, number);
    }
  }
}

int64_t ReadDocuments(const DataFile& file, TextReader& reader, const CorpusOptions& options, const Visit& visit) {
  return (file.format == FileFormat::kJson ? ReadJsonLines : ReadPlainText)(file, reader, options.column, visit);
}

}  // namespace weft
