#include "weft/jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "weft/base/error.h"
#include "weft/jinja/strings.h"

namespace weft::jinja {
namespace {

using enum Token::Kind;
constexpr size_t kNowhere = std::string_view::npos;

bool IsDigit(char c) { return c >= '0' && c <= '9'; }
bool IsInName(char c) { return IsDigit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

// Python's escapes. An unknown one keeps its backslash.
std::string Unescape(std::string_view text) {
  std::string out;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '\\') {
      out += text[at];
      continue;
    }
    const char c = text[++at];
    if (const size_t named = std::string_view("\\'\"abfnrtv").find(c); named != kNowhere) {
      out += "\\'\"\a\b\f\n\r\t\v"[named];
    } else if (const size_t hex = std::string_view("xuU").find(c); hex != kNowhere || (c >= '0' && c <= '7')) {
      const std::string_view digits = hex == kNowhere ? text.substr(at, 3) : text.substr(at + 1, 2 << hex);
      uint32_t code = 0;
      const char* end = std::from_chars(digits.begin(), digits.end(), code, hex == kNowhere ? 8 : 16).ptr;
      Require(hex == kNowhere || end - digits.begin() == 2 << hex, "the escape \\{} has too few digits", c);
      out += Encode(std::u32string(1, code));
      at = end - text.begin() - 1;
    } else if (c != '\n') {
      Require(c != 'N' && (c & 0x80) == 0, "a backslash before N or a character outside ASCII is not supported");
      out += {'\\', c};
    }
  }
  return out;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source) {}

  std::vector<Token> Run() try {
    while (true) {
      size_t open = rest_.find('{');
      while (open != kNowhere && rest_.substr(open + 1, 1).find_first_of("{%#") != 0) open = rest_.find('{', open + 1);
      Text(open);
      if (open == kNowhere) break;
      const char kind = rest_[1];
      if (const size_t raw = WordTag(rest_, "raw"); raw != kNowhere) {
        Raw(raw);
      } else if (kind == '#') {
        Comment();
      } else {
        Add(kind == '{' ? kOpenPrint : kOpenTag, OpenerSize(rest_));
        Inside(kind == '{' ? "}}" : "%}");
      }
    }
    Add(kEnd, 0);
    return std::move(tokens_);
  } catch (const Error& error) {
    Fail("line {}: {}", line_, error.what());
  }

 private:
  static size_t OpenerSize(std::string_view text) { return text.substr(2, 1).find_first_of("+-") == 0 ? 3 : 2; }

  // Where the closer starts, if the text starts with a tag of only this word.
  static size_t WordTag(std::string_view text, std::string_view word) {
    if (!text.starts_with("{%")) return kNowhere;
    std::string_view rest = StripLeft(text.substr(OpenerSize(text)));
    if (!rest.starts_with(word)) return kNowhere;
    rest = StripLeft(rest.substr(word.size()));
    return rest.starts_with("%}") || rest.starts_with("-%}") || rest.starts_with("+%}") ? text.size() - rest.size()
                                                                                        : kNowhere;
  }

  void Skip(size_t bytes) {
    line_ += static_cast<int>(std::count(rest_.begin(), rest_.begin() + bytes, '\n'));
    rest_.remove_prefix(bytes);
  }
  void SkipSpace() { Skip(rest_.size() - StripLeft(rest_).size()); }

  void Add(Token::Kind kind, size_t bytes, Value value = {}) {
    tokens_.push_back({kind, line_, std::string(rest_.substr(0, bytes)), std::move(value)});
    Skip(bytes);
  }

  // The text up to an opener, less the white space that the opener takes away.
  void Text(size_t open) {
    std::string_view text = rest_.substr(0, open);
    const size_t whole = text.size();
    const std::string_view opener = rest_.substr(whole, 3);
    if (opener.ends_with('-')) {
      text = StripRight(text);
    } else if (!opener.empty() && opener[1] != '{' && !opener.ends_with('+')) {
      const size_t line = text.rfind('\n') + 1;
      const bool starts_line = line > 0 || rest_.data() == source_.data() || *(rest_.data() - 1) == '\n';
      if (starts_line && StripLeft(text.substr(line)).empty()) text = text.substr(0, line);
    }
    if (!text.empty()) Add(kText, text.size());
    Skip(whole - text.size());
  }

  // Passes the closer, if it is next, and the white space that it takes away.
  bool Close(std::string_view closer, bool trims) {
    const bool minus = rest_.starts_with('-'), plus = trims && rest_.starts_with('+');
    if (!rest_.substr(minus || plus ? 1 : 0).starts_with(closer)) return false;
    Skip(minus || plus ? 3 : 2);
    if (minus) SkipSpace();
    if (trims && !plus && rest_.starts_with('\n')) Skip(1);
    return true;
  }

  void Comment() {
    Skip(OpenerSize(rest_));
    const size_t end = rest_.find("#}");
    Require(end != kNowhere, "the comment does not end");
    Skip(end > 0 && (rest_[end - 1] == '-' || rest_[end - 1] == '+') ? end - 1 : end);
    Close("#}", true);
  }

  void Raw(size_t closer) {
    Skip(closer);
    Require(Close("%}", false), "raw cannot end with +%}}");
    size_t end = rest_.find("{%");
    while (end != kNowhere && WordTag(rest_.substr(end), "endraw") == kNowhere) end = rest_.find("{%", end + 1);
    Require(end != kNowhere, "raw has no endraw");
    Text(end);
    Skip(WordTag(rest_, "endraw"));
    Close("%}", true);
  }

  void Inside(std::string_view closer) {
    for (int open_brackets = 0;;) {
      SkipSpace();
      Require(!rest_.empty(), "the template ends where {} was expected", closer);
      if (const int line = line_; open_brackets <= 0 && Close(closer, closer == "%}")) {
        tokens_.push_back({kClose, line, std::string(closer)});
        return;
      }
      const char c = rest_[0];
      if (IsDigit(c)) {
        Number();
      } else if (IsInName(c)) {
        Add(kName, std::ranges::find_if_not(rest_, IsInName) - rest_.begin());
      } else if (c == '"' || c == '\'') {
        String();
      } else if (std::string_view("+-*/%~[](){}=<>.:|,").find(c) == kNowhere && !rest_.starts_with("!=")) {
        Fail("unexpected character {:?}", Encode(Decode(rest_).substr(0, 1)));
      } else {
        open_brackets +=
            static_cast<int>(c == '(' || c == '[' || c == '{') - static_cast<int>(c == ')' || c == ']' || c == '}');
        const auto pairs = {"//", "**", "==", "!=", "<=", ">="};
        Add(kOperator, std::ranges::count(pairs, rest_.substr(0, 2)) > 0 ? 2 : 1);
      }
    }
  }

  void Number() {
    int64_t integer = 0;
    double real = 0;
    const auto whole = std::from_chars(rest_.begin(), rest_.end(), integer);
    auto fraction = std::from_chars(rest_.begin(), rest_.end(), real);
    // A dot may also take an attribute of a number, or an item by a number.
    const bool is_float = fraction.ptr > whole.ptr && *(rest_.data() - 1) != '.' &&
                          (*whole.ptr != '.' || (whole.ptr + 1 < fraction.ptr && IsDigit(whole.ptr[1])));
    const auto [end, fault] = is_float ? fraction : whole;
    Require(fault == std::errc(), "the number is too large");
    Require(end == rest_.end() || std::string_view("_xXbB").find(*end) == kNowhere,
            "only plain decimal numbers are supported");
    Add(kLiteral, end - rest_.begin(), is_float ? Value(real) : Value(integer));
  }

  void String() {
    size_t end = 1;
    while (end < rest_.size() && rest_[end] != rest_[0]) end += rest_[end] == '\\' ? 2 : 1;
    Require(end < rest_.size(), "the string does not end");
    Add(kLiteral, end + 1, Unescape(rest_.substr(1, end - 1)));
  }

  std::string_view source_;
  std::string_view rest_;
  int line_ = 1;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> Lex(std::string_view source) {
  std::string text = Replace(Replace(source, "\r\n", "\n"), "\r", "\n");
  if (text.ends_with('\n')) text.pop_back();
  return Lexer(text).Run();
}

}  // namespace weft::jinja
