#include <algorithm>

#include "weft/base/error.h"
#include "weft/base/text.h"
#include "weft/jinja/builtins.h"
#include "weft/jinja/print.h"
#include "weft/jinja/strings.h"

namespace weft::jinja {
namespace {

using enum Value::Kind;

std::optional<std::string_view> TextOrNone(const Value& value) {
  return value.is(kNone) ? std::nullopt : std::optional<std::string_view>(value.text());
}

Value ListOf(const std::vector<std::string>& parts) { return Value(List(parts.begin(), parts.end())); }

std::optional<Value> CallOnString(const Value& self, const std::string& name, const Arguments& arguments) {
  Require(!self.safe(), "the methods of a string marked safe are not supported");
  const std::string& text = self.text();
  if (name == "format") return FormatBraces(self, arguments);
  if (name == "strip" || name == "lstrip" || name == "rstrip") {
    const auto [characters] = arguments.Bind({{"chars", Value()}});
    return (name == "strip" ? Strip : name == "lstrip" ? StripLeft : StripRight)(text, TextOrNone(characters));
  }
  if (name == "split" || name == "rsplit") {
    const auto [separator, most] = arguments.Bind({{"sep", Value()}, {"maxsplit", -1}});
    return ListOf((name == "split" ? Split : SplitFromRight)(text, TextOrNone(separator), most.integer()));
  }
  if (name == "replace") {
    const auto [from, to, most] = arguments.Bind({{"old"}, {"new"}, {"count", -1}});
    return Replace(text, from.text(), to.text(), most.integer());
  }
  if (name == "startswith" || name == "endswith") {
    const auto [ends] = arguments.Bind({{"text"}});
    return std::ranges::any_of(ends.is(kTuple) ? ends.items() : List{ends}, [&](const Value& end) {
      return name == "startswith" ? text.starts_with(end.text()) : text.ends_with(end.text());
    });
  }
  if (name == "removeprefix" || name == "removesuffix") {
    const std::string end = arguments.Bind({{"text"}})[0].text();
    if (name == "removeprefix") return text.starts_with(end) ? text.substr(end.size()) : text;
    return text.ends_with(end) ? text.substr(0, text.size() - end.size()) : text;
  }
  if (name == "find" || name == "rfind" || name == "index" || name == "rindex" || name == "count") {
    const std::string part = arguments.Bind({{"sub"}})[0].text();
    if (name == "count") return Split(text, part).size() - 1;
    const std::vector<std::string> parts = (name[0] == 'r' ? SplitFromRight : Split)(text, part, 1);
    Require(parts.size() == 2 || name.ends_with("find"), "{} does not find the text", name);
    return parts.size() == 2 ? Value(CountCharacters(parts[0])) : Value(-1);
  }
  if (name == "join") {
    std::vector<std::string> parts;
    for (const Value& item : ToList(arguments.Bind({{"iterable"}})[0])) parts.push_back(item.text());
    return Join(parts, text);
  }
  const auto change = name == "lower"        ? Lower
                      : name == "upper"      ? Upper
                      : name == "title"      ? Title
                      : name == "capitalize" ? Capitalize
                                             : nullptr;
  if (change == nullptr && name != "splitlines" && name != "isspace") return std::nullopt;
  arguments.RequireNone();
  if (name == "isspace") return !text.empty() && Strip(text).empty();
  return change != nullptr ? change(text) : ListOf(SplitLines(text));
}

std::optional<Value> CallOnDict(const Value& self, const std::string& name, const Arguments& arguments) {
  if (name == "get") {
    const auto [key, fallback] = arguments.Bind({{"key"}, {"default", Value()}});
    const Value* value = Find(self.entries(), key);
    return value != nullptr ? *value : fallback;
  }
  if (name == "fromkeys") return std::nullopt;
  arguments.RequireNone();
  if (name == "copy") return self;
  List items;
  for (const auto& [key, value] : self.entries()) {
    items.push_back(name == "keys" ? key : name == "values" ? value : Value(List{key, value}, kTuple));
  }
  return Value(std::move(items), kView);
}

Value CallOnList(const Value& self, const std::string& name, const Arguments& arguments) {
  if (name == "copy") return self;
  const Value wanted = arguments.Bind({{"value"}})[0];
  const auto matches = [&](const Value& item) { return Equal(item, wanted); };
  if (name == "count") return std::ranges::count_if(self.items(), matches);
  const auto found = std::ranges::find_if(self.items(), matches);
  Require(found != self.items().end(), "index does not find the item");
  return found - self.items().begin();
}

// All of Python's are named, since a method hides an item of its name and counts as defined.
std::string_view MethodsOf(Value::Kind kind) {
  switch (kind) {
    case kString:
      return " capitalize casefold center count encode endswith expandtabs find format format_map index isalnum isalpha"
             " isascii isdecimal isdigit isidentifier islower isnumeric isprintable isspace istitle isupper join ljust"
             " lower lstrip maketrans partition removeprefix removesuffix replace rfind rindex rjust rpartition rsplit"
             " rstrip split splitlines startswith strip swapcase title translate upper zfill ";
    case kDict:
      return " copy fromkeys get items keys values ";
    case kList:
      return " copy count index ";
    case kTuple:
    case kRange:
      return " count index ";
    default:
      return "";
  }
}

std::string_view ForbiddenMethodsOf(Value::Kind kind) {
  return kind == kDict   ? " clear pop popitem setdefault update "
         : kind == kList ? " append clear extend insert pop remove reverse sort "
                         : "";
}

}  // namespace

std::optional<Value> FindMethod(const Value& object, const std::string& name) {
  if (name.find(' ') != std::string::npos) return std::nullopt;
  const std::string word = ' ' + name + ' ';
  if (ForbiddenMethodsOf(object.kind()).find(word) != std::string::npos) {
    return Value::Undefined(name + ", which would change a value,");
  }
  if (MethodsOf(object.kind()).find(word) == std::string::npos) return std::nullopt;
  const auto call = [object, name](const Arguments& arguments) {
    const std::optional<Value> result = object.is(kString) ? CallOnString(object, name, arguments)
                                        : object.is(kDict) ? CallOnDict(object, name, arguments)
                                                           : CallOnList(object, name, arguments);
    Require(result.has_value(), "the method {} of {} is not supported", name, object.type_name());
    return *result;
  };
  return Value::Method(call, object);
}

}  // namespace weft::jinja
