#include "weft/data/formats/json.h"

#include <simdjson.h>

#include <optional>
#include <vector>

namespace weft {
namespace {

namespace json = simdjson::ondemand;

// Takes one column from records. The others are only skipped, so Python's NaN, a huge id or deep nesting does no harm.
class RecordParser {
 public:
  RecordParser(const TextWindow& text, RecordSink& sink, std::string_view form)
      : text_(text), sink_(sink), form_(form) {}

  void Add(std::string_view record) {
    sink_.Reach(text_.share_read());
    sink_.Parse(text_.line(), [&] { return Parse(record); });
  }

 private:
  Cell Parse(std::string_view record) try {
    text_.RequireValid(record);
    if (sink_.whole()) return {record};  // Whoever takes it has to parse it anyway.
    padded_.assign(record).append(simdjson::SIMDJSON_PADDING, ' ');
    json::document document = parser_.iterate(padded_.data(), record.size(), padded_.size());
    // As in `datasets`, a bare string is the column "text".
    if (document.type() == json::json_type::string && sink_.column() == "text") return {document.get_string().value()};
    cell_.reset();
    names_.clear();
    Search(document.get_object(), sink_.column());
    if (!document.at_end()) throw simdjson::simdjson_error(simdjson::TRAILING_CONTENT);
    if (!cell_) Fail("{}", sink_.Lacks("record", names_));
    return *cell_;
  } catch (const simdjson::simdjson_error& fault) {
    Fail("invalid JSON: each {} must be one whole object, like {{{:?}: \"...\"}} ({})", form_, sink_.column(),
         fault.what());
  }

  // `wanted` is what remains of the column's dotted name.
  void Search(json::object object, std::string_view wanted) {
    const std::string_view prefix = sink_.column().substr(0, sink_.column().size() - wanted.size());
    for (json::field field : object) {
      const std::string_view name = field.unescaped_key().value();
      if (name == wanted) {
        cell_ = CellOf(field.value());
      } else if (wanted.starts_with(name) && wanted[name.size()] == '.' &&
                 field.value().type() == json::json_type::object) {
        Search(field.value().get_object(), wanted.substr(name.size() + 1));
      } else if (!cell_) {
        names_.emplace_back(prefix).append(name);
      }
    }
  }

  Cell CellOf(json::value value) {
    if (value.type() == json::json_type::string) return {value.get_string().value()};
    if (value.type() != json::json_type::array) Fail("{}", sink_.Holds(value.raw_json().value()));
    ids_.clear();
    for (json::value item : value.get_array()) {
      if (item.get_int64().get(ids_.emplace_back()) != simdjson::SUCCESS) {
        Fail("{}", sink_.Holds(fmt::format("a list with {}", item.raw_json().value())));
      }
    }
    return {.ids = ids_};
  }

  const TextWindow& text_;
  RecordSink& sink_;
  std::string_view form_;
  json::parser parser_;
  std::string padded_;
  std::optional<Cell> cell_;
  std::vector<std::string> names_;
  std::vector<int64_t> ids_;
};

// The next character that is not blank, which then starts the window, or nothing at the end.
std::optional<char> SkipBlanks(TextWindow& text) {
  for (text.DropMark(); !text.AtEnd(); text.DropMark()) {
    const size_t blanks = text.window().find_first_not_of(kBlanks);
    if (blanks == 0) return text.window()[0];
    text.Drop(blanks);
  }
  return std::nullopt;
}

// Past a fault in the brackets or quotes there is no telling where records start.
[[noreturn]] void FailAt(const TextWindow& text, std::string_view fault) {
  Fail("{}:{}: invalid JSON: {}. Repair the file", text.path().string(), text.line(), fault);
}

// The value that starts the window, going by its brackets and quotes alone.
std::string_view FirstValue(TextWindow& text) {
  int64_t depth = 0;
  bool quoted = false;
  size_t at = 0;
  do {
    const std::string_view window = text.window();
    for (; at < window.size(); ++at) {
      const char letter = window[at];
      if (quoted) {
        if (letter == '\n') FailAt(text, "a string in this record is not closed on its line");
        if (letter == '\\') ++at;
        if (letter != '"') continue;
      } else if (depth == 0 && (letter == ',' || letter == ']' || letter == '}')) {
        if (at == 0) FailAt(text, "expected a record");
        return window.substr(0, at);
      }
      if (letter == '"') quoted = !quoted;
      if (letter == '{' || letter == '[') ++depth;
      if (letter == '}' || letter == ']') --depth;
      if (depth == 0 && !quoted && (letter == '"' || letter == '}' || letter == ']')) return window.substr(0, at + 1);
    }
  } while (text.Widen());
  FailAt(text, "the file ends within this record");
}

void ReadSpread(TextWindow& text, RecordSink& sink) {
  RecordParser parser(text, sink, "record");
  const auto add = [&] {
    const std::string_view record = FirstValue(text);
    parser.Add(record);
    text.Drop(record.size());
  };
  while (const std::optional<char> first = SkipBlanks(text)) {
    if (first != '[') {
      add();
      continue;
    }
    text.Drop(1);
    for (std::optional<char> next = SkipBlanks(text); next != ']'; next = SkipBlanks(text)) {
      if (!next) FailAt(text, "the file ends within the array");
      add();
      next = SkipBlanks(text);
      if (next == ',') text.Drop(1);
      if (next && next != ',' && next != ']') FailAt(text, "expected a comma between records");
    }
    text.Drop(1);
  }
}

}  // namespace

void ReadJson(TextWindow& text, RecordSink& sink) {
  const std::optional<char> first = SkipBlanks(text);
  if (first == '[' || (first == '{' && IsBlank(text.FirstLine().substr(1)))) return ReadSpread(text, sink);
  RecordParser parser(text, sink, "line");
  ReadLines(text, [&](std::string_view line, int64_t /*number*/) { parser.Add(line); });
}

}  // namespace weft
