#include "weft/data/formats/csv.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <optional>
#include <vector>

#include "weft/base/json_writer.h"
#include "weft/base/log.h"

namespace weft {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr std::string_view kDelimiters = "\t,;|";
constexpr int kMostTitleLines = 10;
constexpr size_t kMostColumns = 1 << 16;

struct Row {
  std::vector<std::string_view> fields;  // With their quotes.
  size_t size = 0;                       // Without the line feed. All of the text, if a quote is not closed.
  bool well_quoted = true;
};

// Just past the quote that closes the one at `open`.
size_t EndOfQuotes(std::string_view text, size_t open) {
  size_t quote = text.find('"', open + 1);
  while (quote != kNone && text.substr(quote + 1).starts_with('"')) quote = text.find('"', quote + 2);
  return quote == kNone ? kNone : quote + 1;
}

// The row that starts `text`. With a line feed for a delimiter, it has one field.
void Split(std::string_view text, char delimiter, bool quoting, Row& row) {
  row.fields.clear();
  row.well_quoted = true;
  size_t line_end = std::min(text.find('\n'), text.size());
  for (size_t begin = 0;; begin = row.size + 1) {
    // Spaces may stand around quotes, as people type them.
    const size_t first = std::min(text.find_first_not_of(' ', begin), text.size());
    if (quoting && text.substr(first).starts_with('"')) {
      const size_t end = EndOfQuotes(text, first);
      row.size = std::min(text.find_first_not_of(' ', end), text.size());
      if (row.size > line_end) line_end = std::min(text.find('\n', row.size), text.size());
      row.well_quoted = end != kNone && (row.size == line_end || text[row.size] == delimiter);
      if (!row.well_quoted) return;
      if (row.fields.size() <= kMostColumns) row.fields.push_back(text.substr(first, end - first));
    } else {
      row.size = std::min(text.substr(0, line_end).find(delimiter, begin), line_end);
      if (row.fields.size() <= kMostColumns) row.fields.push_back(text.substr(begin, row.size - begin));
    }
    if (row.size == line_end) return;
  }
}

std::string Unquote(std::string_view field) {
  if (!field.starts_with('"')) return std::string(field);
  std::string text;
  for (field.remove_prefix(1); !field.empty();) {
    const size_t quote = field.find('"');
    text += field.substr(0, quote + (quote + 1 < field.size() ? 1 : 0));
    field.remove_prefix(std::min(quote + 2, field.size()));
  }
  return text;
}

std::string_view Trim(std::string_view name) {
  name.remove_prefix(std::min(name.find_first_not_of(kBlanks), name.size()));
  return name.substr(0, name.find_last_not_of(kBlanks) + 1);
}

struct Header {
  Header(std::string_view line, char parted_by) : delimiter(parted_by) {
    Row row;
    Split(line, delimiter, /*quoting=*/true, row);
    if (!row.well_quoted || row.fields.size() > kMostColumns) return;
    for (const std::string_view field : row.fields) names.push_back(Unquote(field));
    if (names.size() == 1) delimiter = '\n';
  }

  // The columns of that name or, failing that, of that name but for case and the spaces around it.
  std::vector<size_t> Find(std::string_view column) const {
    const auto lower = [](unsigned char letter) { return std::tolower(letter); };
    std::vector<size_t> exact, loose;
    for (size_t i = 0; i < names.size(); ++i) {
      if (names[i] == column) exact.push_back(i);
      if (std::ranges::equal(Trim(names[i]), column, {}, lower, lower)) loose.push_back(i);
    }
    return exact.empty() ? loose : exact;
  }

  // Those of the first name that it has.
  std::vector<size_t> Find(const ColumnNames& columns) const {
    std::vector<size_t> found;
    for (auto column = columns.begin(); column != columns.end() && found.empty(); ++column) found = Find(*column);
    return found;
  }

  char delimiter;
  std::vector<std::string> names;
};

// Of the ways to part the line, one that gives the column is best, and then one that gives most columns.
Header AsHeader(std::string_view line, const ColumnNames& telling) {
  std::vector<Header> headers;
  for (const char delimiter : kDelimiters) headers.emplace_back(line, delimiter);
  return *std::ranges::max_element(
      headers, {}, [&](const Header& header) { return std::pair(!header.Find(telling).empty(), header.names.size()); });
}

// Nothing if the file is blank.
std::optional<Header> TakeHeader(TextWindow& text, const ColumnNames& telling, const RecordSink& sink) {
  std::optional<Header> widest;
  int64_t widest_line = 0;
  for (int titles = 0; titles <= kMostTitleLines && !text.AtEnd();) {
    const int64_t number = text.line();
    const std::string_view line = text.FirstLine();
    Header header = AsHeader(line, telling);
    const bool blank = IsBlank(line);
    text.Drop(line.size() + 1);
    if (blank) continue;
    const std::vector<size_t> found = header.Find(telling);
    if (found.size() > 1) {
      Fail("{}:{}: {} columns are named {:?}. Rename all but one", text.path().string(), number, found.size(),
           header.names[found[0]]);
    }
    // A title has fewer cells than the header, so a row of data that holds the column's name is not taken for one.
    const auto cells = [](const Header& row) { return row.names.size() - std::ranges::count_if(row.names, IsBlank); };
    const bool wider = !widest || cells(header) > cells(*widest);
    if (!found.empty() && (wider || cells(*widest) <= 1)) {
      if (titles > 0)
        Log("{}:{}: this is taken as the header, and what is above as a title", text.path().string(), number);
      return header;
    }
    if (!widest || (wider && cells(*widest) <= 1)) {
      widest = header;
      widest_line = number;
    }
    ++titles;
  }
  if (widest && sink.whole()) {
    Fail("{}:{}: the header has none of the columns {}. Name its own in train_data_columns", text.path().string(),
         widest_line, fmt::join(telling, ", "));
  }
  if (widest) Fail("{}:{}: {}", text.path().string(), widest_line, sink.Lacks("header", widest->names));
  return std::nullopt;
}

}  // namespace

bool IsCsvHeader(std::string_view line, const ColumnNames& telling) {
  const Header header = AsHeader(line, telling);
  return header.names.size() > 1 &&
         std::ranges::any_of(telling, [&](auto column) { return std::ranges::count(header.names, column) == 1; });
}

void ReadCsv(TextWindow& text, const ColumnNames& telling, RecordSink& sink) {
  const std::optional<Header> header = TakeHeader(text, telling, sink);
  if (!header) return;
  const size_t wanted = header->Find(telling)[0];
  Row row;
  std::string cell;
  JsonWriter record;
  for (; !text.AtEnd(); text.Drop(row.size + 1)) {
    text.DropMark();
    for (bool more = true;; more = text.Widen()) {
      Split(text.window(), header->delimiter, /*quoting=*/true, row);
      if (row.size < text.window().size() || !more) break;
    }
    // Tab-separated files often have no quoting at all. In the others, this finds where to go on from.
    const bool quoted = row.well_quoted;
    if (!quoted) Split(text.FirstLine(), header->delimiter, /*quoting=*/false, row);
    if (std::ranges::all_of(row.fields, IsBlank)) continue;
    if (quoted && row.fields.size() > 1 && std::ranges::equal(row.fields, header->names, {}, Unquote)) continue;
    sink.Reach(text.share_read());
    sink.Parse(text.line(), [&] {
      text.RequireValid(text.window().substr(0, row.size));
      Require(quoted || header->delimiter == '\t',
              "a quote is not closed at the end of its field. Within quotes, a quote is written twice");
      Require(row.fields.size() == header->names.size(),
              "the header has {} fields and this row has {}. A field with a {:?} or a line break needs quotes",
              header->names.size(), row.fields.size(), header->delimiter);
      const auto read = [&](size_t column) -> std::string_view {
        const std::string_view field = row.fields[column];
        cell = quoted ? Unquote(field) : std::string(field);
        // People type a space after each delimiter.
        if (column > 0 && header->names[column].starts_with(' ') && field.starts_with(' ')) cell.erase(0, 1);
        return cell;
      };
      if (!sink.whole()) return Cell{read(wanted)};
      record.Clear();
      record.Add("{");
      for (size_t column = 0; column < row.fields.size(); ++column) {
        record.Key(Trim(header->names[column]));
        record.String(read(column));
      }
      record.Close('}');
      return Cell{record.text()};
    });
  }
}

}  // namespace weft
