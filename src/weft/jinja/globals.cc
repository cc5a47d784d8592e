#include <array>
#include <ctime>

#include "weft/base/error.h"
#include "weft/jinja/builtins.h"
#include "weft/jinja/print.h"

namespace weft::jinja {
namespace {

Value Range(const Arguments& arguments) {
  constexpr size_t kMostItems = 100'000;  // As in Jinja's sandbox.
  auto [start, stop, step] = arguments.Bind({{"start"}, {"stop", Value()}, {"step", 1}});
  if (arguments.positional.size() == 1) stop = std::exchange(start, 0);
  Require(step.integer() != 0, "the step of a range is zero");
  List items;
  for (int64_t at = start.integer(); step.integer() > 0 ? at < stop.integer() : at > stop.integer();) {
    Require(items.size() < kMostItems, "a range has more than {} items", kMostItems);
    items.emplace_back(at);
    if (__builtin_add_overflow(at, step.integer(), &at)) break;
  }
  return Value(std::move(items), Value::kRange);
}

Value FormatNow(const Arguments& arguments) {
  const std::string format = arguments.Bind({{"format"}})[0].text();
  for (size_t at = format.find('%'); at != std::string::npos; at = format.find('%', at + 2)) {
    const char field = format[at + (format[at + 1] == '-' ? 2 : 1)];
    Require(std::string_view("aAbBdeFHIjmMpSTwyY%").find(field) != std::string::npos,
            "strftime_now does not support a field of {:?}", format);
  }
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::string text(8 * format.size() + 1, '\0');
  text.resize(std::strftime(text.data(), text.size(), format.c_str(), localtime_r(&now, &local)));
  return text;
}

Value Raise(const Arguments& arguments) { Fail("{}", Str(arguments.Bind({{"message"}})[0])); }

}  // namespace

Entries DictOf(const Arguments& arguments) {
  const auto [source] = Arguments{arguments.positional}.Bind({{"source", Value(Entries{})}});
  Entries entries;
  if (source.is(Value::kDict)) {
    entries = source.entries();
  } else {
    for (const Value& pair : ToList(source)) {
      Require(pair.items().size() == 2, "a dict is made of pairs");
      Assign(entries, pair.items()[0], pair.items()[1]);
    }
  }
  for (const auto& [name, value] : arguments.named) Assign(entries, name, value);
  return entries;
}

Value FindGlobal(const std::string& name) {
  if (name == "range") return Value::Callable(Range);
  if (name == "dict") return Value::Callable([](const Arguments& arguments) { return Value(DictOf(arguments)); });
  if (name == "raise_exception") return Value::Callable(Raise);
  if (name == "strftime_now") return Value::Callable(FormatNow);
  for (const char* lacking : {"cycler", "joiner", "lipsum", "self", "varargs", "kwargs"}) {
    Require(name != lacking, "{} is not supported", name);
  }
  return Value::Undefined(name);
}

}  // namespace weft::jinja
