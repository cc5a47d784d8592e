#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>

#include "weft/base/error.h"
#include "weft/jinja/budget.h"
#include "weft/jinja/builtins.h"
#include "weft/jinja/json.h"
#include "weft/jinja/operators.h"
#include "weft/jinja/print.h"
#include "weft/jinja/strings.h"

namespace weft::jinja {
namespace {

using enum Value::Kind;
using Filter = Value (*)(const Value&, const Arguments&);

// A filter that takes no arguments.
template <auto kApply>
Value Plain(const Value& subject, const Arguments& arguments) {
  arguments.RequireNone();
  return kApply(subject);
}

// Text.

template <std::string (*kChange)(std::string_view)>
Value Changed(const Value& subject) {
  return Value(kChange(Str(subject))).WithSafe(subject.safe());
}

Value AsString(const Value& subject) { return subject.is(kString) ? subject : Str(subject); }
Value MarkSafe(const Value& subject) { return AsString(subject).WithSafe(true); }

// Unlike str.title, it starts a word only after a space, a hyphen or an opening bracket.
Value TitleWords(const Value& subject) {
  const std::u32string text = Decode(Str(subject));
  std::string out;
  for (auto word = text.begin(); word != text.end();) {
    auto end = std::find_if(word, text.end(), [](char32_t c) {
      return IsSpace(c) || std::u32string_view(U"-({[<").find(c) != std::u32string_view::npos;
    });
    if (end == word) ++end;
    out += Upper(Encode({word, word + 1})) + Lower(Encode({word + 1, end}));
    word = end;
  }
  return out;
}

Value Trim(const Value& subject, const Arguments& arguments) {
  const auto [characters] = arguments.Bind({{"chars", Value()}});
  const std::string text = Str(subject);
  return Value(characters.is(kNone) ? Strip(text) : Strip(text, characters.text())).WithSafe(subject.safe());
}

Value ReplaceText(const Value& subject, const Arguments& arguments) {
  const auto [from, to, most] = arguments.Bind({{"old"}, {"new"}, {"count", Value()}});
  return Replace(Str(subject), Str(from), Str(to), most.is(kNone) ? -1 : most.integer());
}

std::string Indentation(const Value& width) { return width.is(kString) ? width.text() : Repeat(" ", width.integer()); }

Value Indent(const Value& subject, const Arguments& arguments) {
  const auto [width, first, blank] = arguments.Bind({{"width", 4}, {"first", false}, {"blank", false}});
  const std::string indentation = Indentation(width);
  std::vector<std::string> lines = SplitLines(subject.text() + "\n");
  for (std::string& line : lines) {
    Spend(std::ssize(indentation));
    if (&line == lines.data() ? IsTrue(first) : IsTrue(blank) || !line.empty()) line.insert(0, indentation);
  }
  return Value(Join(lines, "\n")).WithSafe(subject.safe());
}

Value Format(const Value& subject, const Arguments& arguments) {
  Require(arguments.named.empty(), "format with named arguments is not supported");
  return FormatPercent(AsString(subject), Value(arguments.positional, kTuple));
}

// transformers' own, which unlike Jinja's escapes nothing for HTML and keeps the keys in their order.
Value Json(const Value& subject, const Arguments& arguments) {
  const auto [ascii, indent, separators, sorted] =
      arguments.Bind({{"ensure_ascii", false}, {"indent", Value()}, {"separators", Value()}, {"sort_keys", false}});
  JsonStyle style{.ensure_ascii = IsTrue(ascii), .sort_keys = IsTrue(sorted)};
  if (!indent.is(kNone)) {
    style.indent = Indentation(indent);
    style.comma = ",";
  }
  if (!separators.is(kNone)) {
    const List pair = ToList(separators);
    Require(pair.size() == 2, "separators is a pair of strings");
    style.comma = pair[0].text();
    style.colon = pair[1].text();
  }
  return ToJson(subject, style);
}

// Numbers.

// Python's float(), or nothing where that raises an error which Jinja catches.
std::optional<double> ToFloat(const Value& subject) {
  if (subject.is_number() || subject.is(kUndefined, kHugeInt)) return subject.number();
  if (!subject.is(kString)) return std::nullopt;
  std::string_view text = Strip(subject.text());
  Require(std::ranges::none_of(text, [](char c) { return (c & 0x80) != 0 || c == '_' || c == '('; }),
          "reading a number from a text with _, ( or characters outside ASCII is not supported");
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double number = 0;
  const auto [end, fault] = std::from_chars(text.begin(), text.end(), number);
  if (text.empty() || end != text.end()) return std::nullopt;
  Require(fault == std::errc(), "the number is out of range");
  return number;
}

Value Float(const Value& subject, const Arguments& arguments) {
  const auto [fallback] = arguments.Bind({{"default", 0.0}});
  const std::optional<double> number = ToFloat(subject);
  return number ? *number : fallback;
}

Value Int(const Value& subject, const Arguments& arguments) {
  const auto [fallback] = arguments.Bind({{"default", 0}});
  if (subject.is(kInt, kHugeInt)) return subject;
  const std::optional<double> number = ToFloat(subject);
  if (!number || std::isnan(*number)) return fallback;
  Require(std::abs(*number) < 0x1p53, "int does not support a number as large as {}", *number);
  return static_cast<int64_t>(*number);
}

Value Abs(const Value& subject) {
  return subject.is(kFloat) ? std::abs(subject.number()) : Calculate(subject.integer() < 0 ? "-" : "+", 0, subject);
}

Value Round(const Value& subject, const Arguments& arguments) {
  const int64_t digits = arguments.Bind({{"precision", 0}})[0].integer();
  Require(digits >= 0 && digits <= 100, "round supports 0 to 100 digits");
  return subject.is(kFloat) ? Value(*ToFloat(fmt::format("{:.{}f}", subject.number(), digits))) : subject.integer();
}

// Sequences.

// An item's part at a path such as "function.name" or "calls.0". No path gives the item.
Value PartOf(Value item, const Value& path, const Value& fallback = {}) {
  if (path.is(kNone)) return item;
  if (!path.is(kString)) return GetItem(item, path);
  for (const std::string& step : Split(path.text(), ".")) {
    const bool numbered = !step.empty() && step.find_first_not_of("0123456789") == std::string::npos;
    item = GetItem(item, numbered ? Int(step, {}) : step);
    if (item.is(kUndefined) && !fallback.is(kNone)) item = fallback;
  }
  return item;
}

Value KeyOf(const Value& item, const Value& path, const Value& case_sensitive) {
  const Value key = PartOf(item, path);
  return key.is(kString) && !IsTrue(case_sensitive) ? Lower(key.text()) : key;
}

Value Sorted(const List& items, const Value& path, const Value& case_sensitive, const Value& reverse) {
  Require(!path.is(kString) || path.text().find(',') == std::string::npos,
          "sorting by several attributes is not supported");
  Entries keyed;
  // In a list, so that keys that are equal need have no order.
  for (const Value& item : items) keyed.emplace_back(Value(List{KeyOf(item, path, case_sensitive)}), item);
  const bool descending = IsTrue(reverse);
  std::ranges::stable_sort(keyed, [&](const auto& a, const auto& b) {
    return descending ? Less(b.first, a.first) : Less(a.first, b.first);
  });
  List sorted;
  for (const auto& entry : keyed) sorted.push_back(entry.second);
  return Value(std::move(sorted));
}

Value Sort(const Value& subject, const Arguments& arguments) {
  const auto [reverse, case_sensitive, path] =
      arguments.Bind({{"reverse", false}, {"case_sensitive", false}, {"attribute", Value()}});
  return Sorted(ToList(subject), path, case_sensitive, reverse);
}

List Pairs(const Value& dict) {
  if (!dict.is(kDict)) dict.Reject("a dict");
  return FindMethod(dict, "items")->function()({}).items();
}

Value Items(const Value& subject) { return Value(subject.is(kUndefined) ? List{} : Pairs(subject), kGenerator); }

Value SortDict(const Value& subject, const Arguments& arguments) {
  const auto [case_sensitive, by, reverse] =
      arguments.Bind({{"case_sensitive", false}, {"by", "key"}, {"reverse", false}});
  Require(by.text() == "key" || by.text() == "value", "dictsort sorts by key or by value");
  return Sorted(Pairs(subject), by.text() == "key" ? 0 : 1, case_sensitive, reverse);
}

template <bool kGreatest>
Value Extreme(const Value& subject, const Arguments& arguments) {
  const auto [case_sensitive, path] = arguments.Bind({{"case_sensitive", false}, {"attribute", Value()}});
  const List items = ToList(subject);
  if (items.empty()) return Value::Undefined("the item of an empty list");
  const auto key = [&](const Value& item) { return KeyOf(item, path, case_sensitive); };
  return kGreatest ? *std::ranges::max_element(items, Less, key) : *std::ranges::min_element(items, Less, key);
}

Value Unique(const Value& subject, const Arguments& arguments) {
  const auto [case_sensitive, path] = arguments.Bind({{"case_sensitive", false}, {"attribute", Value()}});
  Entries seen;
  List items;
  for (const Value& item : ToList(subject)) {
    Assign(seen, KeyOf(item, path, case_sensitive), {});
    if (seen.size() > items.size()) items.push_back(item);
  }
  return Value(std::move(items), kGenerator);
}

Value Sum(const Value& subject, const Arguments& arguments) {
  auto [path, sum] = arguments.Bind({{"attribute", Value()}, {"start", 0}});
  for (const Value& item : ToList(subject)) sum = Calculate("+", sum, PartOf(item, path));
  Require(!sum.is(kFloat, kString),
          "the sum of floats or strings is not supported");  // Python's versions round differently.
  return sum;
}

Value JoinItems(const Value& subject, const Arguments& arguments) {
  const auto [separator, path] = arguments.Bind({{"d", ""}, {"attribute", Value()}});
  std::vector<std::string> parts;
  for (const Value& item : ToList(subject)) parts.push_back(Str(PartOf(item, path)));
  return Join(parts, Str(separator));
}

Value Map(const Value& subject, const Arguments& arguments) {
  List items = IsTrue(subject) ? ToList(subject) : List{};
  for (Value& item : items) {
    if (arguments.positional.empty()) {
      const auto [path, fallback] = arguments.Bind({{"attribute"}, {"default", Value()}});
      item = PartOf(item, path, fallback);
    } else {
      Require(arguments.positional.size() < 16, "map has too many arguments");  // Each could name map again.
      item = ApplyFilter(arguments.positional[0].text(), item, arguments.Drop(1));
    }
  }
  return Value(std::move(items), kGenerator);
}

template <bool kKeep, size_t kPaths>
Value Select(const Value& subject, const Arguments& arguments) {
  const Arguments test = arguments.Drop(kPaths);
  List items = IsTrue(subject) ? ToList(subject) : List{};
  std::erase_if(items, [&](const Value& item) {
    const Value part = kPaths > 0 ? PartOf(item, arguments.positional[0]) : item;
    return kKeep != (test.positional.empty() ? IsTrue(part) : ApplyTest(test.positional[0].text(), part, test.Drop(1)));
  });
  return Value(std::move(items), kGenerator);
}

Value Reverse(const Value& subject) {
  if (subject.is(kString)) return GetSlice(subject, {}, {}, -1);
  List items = ToList(subject);
  std::ranges::reverse(items);
  return Value(std::move(items), subject.is(kGenerator) ? kList : kGenerator);
}

Value AsList(const Value& subject) { return Value(ToList(subject)); }
Value First(const Value& subject) { return Iterator(subject).Next().value_or(Value::Undefined("the first item")); }

Value Last(const Value& subject) {
  if (subject.is(kGenerator)) subject.Reject("a list");
  return GetItem(AsList(subject), -1);
}

Value Default(const Value& subject, const Arguments& arguments) {
  const auto [fallback, if_false] = arguments.Bind({{"default_value", ""}, {"boolean", false}});
  return subject.is(kUndefined) || (IsTrue(if_false) && !IsTrue(subject)) ? fallback : subject;
}

}  // namespace

Value ApplyFilter(const std::string& name, const Value& subject, const Arguments& arguments) {
  static const std::map<std::string_view, Filter> filters{{"abs", Plain<Abs>},
                                                          {"capitalize", Plain<Changed<Capitalize>>},
                                                          {"count", Plain<Length>},
                                                          {"d", Default},
                                                          {"default", Default},
                                                          {"dictsort", SortDict},
                                                          {"e", Plain<Escape>},
                                                          {"escape", Plain<Escape>},
                                                          {"first", Plain<First>},
                                                          {"float", Float},
                                                          {"format", Format},
                                                          {"indent", Indent},
                                                          {"int", Int},
                                                          {"items", Plain<Items>},
                                                          {"join", JoinItems},
                                                          {"last", Plain<Last>},
                                                          {"length", Plain<Length>},
                                                          {"list", Plain<AsList>},
                                                          {"lower", Plain<Changed<Lower>>},
                                                          {"map", Map},
                                                          {"max", Extreme<true>},
                                                          {"min", Extreme<false>},
                                                          {"reject", Select<false, 0>},
                                                          {"rejectattr", Select<false, 1>},
                                                          {"replace", ReplaceText},
                                                          {"reverse", Plain<Reverse>},
                                                          {"round", Round},
                                                          {"safe", Plain<MarkSafe>},
                                                          {"select", Select<true, 0>},
                                                          {"selectattr", Select<true, 1>},
                                                          {"sort", Sort},
                                                          {"string", Plain<AsString>},
                                                          {"sum", Sum},
                                                          {"title", Plain<TitleWords>},
                                                          {"tojson", Json},
                                                          {"trim", Trim},
                                                          {"unique", Unique},
                                                          {"upper", Plain<Changed<Upper>>}};
  const auto found = filters.find(name);
  Require(found != filters.end(), "the filter {} is not supported", name);
  return found->second(subject, arguments);
}

}  // namespace weft::jinja
