#include "weft/rl/answers.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "weft/config/words.h"
#include "weft/jinja/strings.h"

namespace weft {
namespace {

using Text = std::string_view;
using Number = long double;  // It tells whole numbers of 19 digits apart.

constexpr Text kBoxed = "\\boxed";
constexpr Text kSpaces = " \t\n\r\f\v";
constexpr Text kDigits = "0123456789";
constexpr Text kLetters = "abcdefghijklmnopqrstuvwxyz";

// Each goes before those that are part of it.
constexpr std::pair<Text, Text> kSpellings[] = {
    {"\\\\", "\\"},    {"\\tfrac", "\\frac"}, {"\\dfrac", "\\frac"}, {"\\textbf", " "}, {"\\text", " "},
    {"\\mbox", " "},   {"\\mathrm", " "},     {kBoxed, ""},          {"\\left", ""},    {"\\right", ""},
    {"^{\\circ}", ""}, {"^\\circ", ""},       {"\\!", ""},           {"\\;", " "},      {"\\ ", " "},
    {"{,}", ","},      {"\\%", "%"},          {"\\$", ""},           {"$", ""},         {"\"", ""}};

constexpr std::pair<Text, Number> kScales[] = {
    {"hundred", 1e2}, {"thousand", 1e3}, {"million", 1e6}, {"billion", 1e9}, {"trillion", 1e12}};

size_t Leading(Text text, Text characters) { return std::min(text.find_first_not_of(characters), text.size()); }

std::optional<Text> LastBetween(Text text, Text start, Text end) {
  std::optional<Text> last;
  for (size_t at = text.find(start); at != Text::npos; at = text.find(start, at)) {
    const size_t from = at + start.size();
    const size_t to = text.find(end, from + 1);
    if (to == Text::npos) break;
    last = text.substr(from, to - from);
    at = to + end.size();
  }
  return last;
}

// The box that closes last, or else the first word after one that has no braces or never closes.
std::optional<Text> Boxed(Text text) {
  std::optional<Text> last;
  std::vector<size_t> open;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '{') open.push_back(i);
    if (text[i] != '}' || open.empty()) continue;
    if (text.substr(0, open.back()).ends_with(kBoxed)) last = text.substr(open.back() + 1, i - open.back() - 1);
    open.pop_back();
  }
  if (const size_t at = text.find(kBoxed); !last && at != Text::npos) {
    text.remove_prefix(at + kBoxed.size());
    text.remove_prefix(Leading(text, "{ \t\n"));
    const auto in_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '.' || c == ',' || c == '-'; };
    if (const auto size = std::ranges::find_if_not(text, in_word) - text.begin()) last = text.substr(0, size);
  }
  return last;
}

std::string Plain(Text answer) {
  std::string text = Lower(answer.substr(answer.rfind('=') + 1));
  for (const auto& [from, to] : kSpellings) {
    for (size_t at = text.find(from); at != Text::npos; at = text.find(from, at + to.size()))
      text.replace(at, from.size(), to);
  }
  Text rest = jinja::Strip(text);
  if (rest.ends_with('.')) rest.remove_suffix(1);
  return std::string(rest);
}

class NumberReader {
 public:
  explicit NumberReader(Text text) : rest_(text) {}

  // Nothing unless the whole text is a number.
  std::optional<Number> Read() {
    while (Take("(") || Take("{")) continue;
    const Number sign = Sign();
    Number value = Fraction();
    if (!jinja::Strip(rest_).empty() && (Peek("\\frac") || rest_.find('/') < rest_.find_first_of(kLetters))) {
      value += Fraction();  // As in 7 3/4.
    }
    if (Take("*10^")) value *= std::pow(10.0L, Argument());
    for (const auto& [word, scale] : kScales) value *= Take(word) ? scale : 1;
    percent = Take("%");
    SkipUnit();
    while (Take(")") || Take("}")) continue;
    if (!jinja::Strip(rest_).empty() || !std::isfinite(value)) return std::nullopt;
    return sign * value;
  }

  bool percent = false;

 private:
  bool Peek(Text word) const { return rest_.substr(Leading(rest_, kSpaces)).starts_with(word); }

  bool Take(Text word) {
    if (!Peek(word)) return false;
    rest_.remove_prefix(Leading(rest_, kSpaces) + word.size());
    return true;
  }

  Number Sign() { return !Take("+") && Take("-") ? -1 : 1; }

  // These give NaN for what is no number.
  Number Decimal() {
    rest_.remove_prefix(Leading(rest_, kSpaces));
    std::string digits;
    const auto take = [&](size_t marks) {
      const size_t count = marks + Leading(rest_.substr(marks), kDigits);
      digits += rest_.substr(0, count);
      rest_.remove_prefix(count);
    };
    take(0);
    while (!digits.empty() && rest_.starts_with(',') && Leading(rest_.substr(1), kDigits) == 3) {
      rest_.remove_prefix(1);
      take(0);
    }
    if (rest_.starts_with('.')) take(1);
    if (digits.find_first_of(kDigits) == Text::npos) return NAN;
    const size_t marks = rest_.starts_with("e-") ? 2 : rest_.starts_with('e') ? 1 : 0;
    if (marks > 0 && Leading(rest_.substr(marks), kDigits) > 0) take(marks);
    return std::strtold(digits.c_str(), nullptr);
  }

  // In braces, or one digit.
  Number Argument() {
    if (Take("{")) {
      const Number sign = Sign();
      const Number value = Decimal();
      return Take("}") ? sign * value : NAN;
    }
    if (Leading(rest_, kDigits) == 0) return NAN;
    return std::exchange(rest_, rest_.substr(1))[0] - '0';
  }

  Number Fraction() {
    const bool tex = Take("\\frac");
    const Number above = tex ? Argument() : Decimal();
    return tex ? above / Argument() : Take("/") ? above / Decimal() : above;
  }

  // Up to two words, as in "square feet" or "cm^2". A letter that touches the number is a variable.
  void SkipUnit() {
    for (int words = 0; words < 2; ++words) {
      const size_t gap = Leading(rest_, " {");
      const size_t size = Leading(rest_.substr(gap), kLetters);
      if (size < (gap > 0 ? 1 : 2) || rest_.substr(gap, size) == "pi") return;
      rest_.remove_prefix(gap + size);
      if (Take("^")) Argument();
    }
  }

  Text rest_;
};

// What an answer may stand for: 50% is 50 or a half.
std::vector<Number> Readings(Text answer) {
  const std::string plain = Plain(answer);
  NumberReader reader(plain);
  const std::optional<Number> number = reader.Read();
  if (!number) return {};
  return reader.percent ? std::vector{*number, *number / 100} : std::vector{*number};
}

template <class Test>
bool AnyReadings(Text a, Text b, const Test& test) {
  const std::vector<Number> others = Readings(b);
  return std::ranges::any_of(
      Readings(a), [&](Number x) { return std::ranges::any_of(others, [&](Number y) { return test(x, y); }); });
}

// Without the braces around one character or one word, which change nothing.
std::string Bare(Text answer) {
  std::string text = Plain(answer);
  std::erase_if(text, [](char c) { return kSpaces.find(c) != Text::npos; });
  std::string bare;
  for (Text rest = text; !rest.empty();) {
    const size_t inside = rest[0] == '{' ? std::max<size_t>(Leading(rest.substr(1), kLetters), 1) : 0;
    const bool needless = inside > 0 && rest.size() > inside + 1 && rest[inside + 1] == '}';
    bare += needless ? rest.substr(1, inside) : rest.substr(0, 1);
    rest.remove_prefix(needless ? inside + 2 : 1);
  }
  return bare;
}

}  // namespace

std::optional<Text> FindAnswer(Text text, Text start_tag, Text end_tag) {
  const std::optional<Text> tagged = LastBetween(text, start_tag, end_tag);
  const std::optional<Text> boxed = Boxed(tagged.value_or(text));
  if (!boxed && !tagged) return std::nullopt;
  return jinja::Strip(boxed ? *boxed : *tagged);
}

bool SameAnswer(Text a, Text b) {
  const auto same = [](Number x, Number y) {
    const bool whole = x == std::round(x) || y == std::round(y);
    return whole ? static_cast<double>(x) == static_cast<double>(y) && std::abs(x - y) < 0.5
                 : std::round(x * 1e6) == std::round(y * 1e6);
  };
  if (!Readings(a).empty() && !Readings(b).empty()) return AnyReadings(a, b, same);
  return !Bare(a).empty() && Bare(a) == Bare(b);
}

bool NearAnswer(Text guess, Text answer) {
  return AnyReadings(guess, answer, [](Number x, Number y) { return std::abs(x - y) <= std::abs(y) / 10; });
}

}  // namespace weft
