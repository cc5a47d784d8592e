#include "weft/jinja/operators.h"

#include <algorithm>
#include <cmath>

#include "weft/base/error.h"
#include "weft/jinja/budget.h"
#include "weft/jinja/builtins.h"
#include "weft/jinja/print.h"
#include "weft/jinja/strings.h"

namespace weft::jinja {
namespace {

using enum Value::Kind;

int64_t CalculateIntegers(std::string_view symbol, int64_t a, int64_t b) {
  __extension__ using Wide = __int128;
  const auto narrow = [](Wide value) {
    Require(value >= INT64_MIN && value <= INT64_MAX, "an integer of over 64 bits is not supported");
    return static_cast<int64_t>(value);
  };
  const Wide wide = a;
  if (symbol == "+") return narrow(wide + b);
  if (symbol == "-") return narrow(wide - b);
  if (symbol == "*") return narrow(wide * b);
  if (symbol == "**") {
    int64_t power = 1;
    for (; b > 0; --b, Spend()) power = narrow(wide * power);
    return power;
  }
  const Wide remainder = (wide % b + b) % b;  // With the divisor's sign.
  return narrow(symbol == "%" ? remainder : (wide - remainder) / b);
}

double CalculateFloats(std::string_view symbol, double a, double b) {
  if (symbol == "+") return a + b;
  if (symbol == "-") return a - b;
  if (symbol == "*") return a * b;
  if (symbol == "/") return a / b;
  if (symbol == "**") {
    Require(std::isfinite(std::pow(a, b)), "{} ** {} is not a finite real number", a, b);
    return std::pow(a, b);
  }
  double remainder = std::fmod(a, b);
  if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
  return symbol == "%" ? std::copysign(remainder, b) : std::copysign(std::round((a - remainder) / b), a / b);
}

Value Concatenate(const Value& a, const Value& b) {
  if (b.kind() != a.kind()) b.Reject(fmt::format("{} to add to {}", a.type_name(), a.type_name()));
  if (a.safe() || b.safe()) return Value(Escape(a).text() + Escape(b).text()).WithSafe(true);
  if (a.is(kString)) return a.text() + b.text();
  List items = a.items();
  items.insert(items.end(), b.items().begin(), b.items().end());
  return Value(std::move(items), a.kind());
}

Value Multiply(const Value& sequence, int64_t times) {
  if (sequence.is(kString)) return Value(Repeat(sequence.text(), times)).WithSafe(sequence.safe());
  List items;
  for (; times > 0 && IsTrue(sequence); --times) {
    Spend(4 * Budget::kStep * Length(sequence));
    items.insert(items.end(), sequence.items().begin(), sequence.items().end());
  }
  return Value(std::move(items), sequence.kind());
}

bool Contains(const Value& whole, const Value& part) {
  if (whole.is(kString)) return Search(whole.text(), part.text()) != std::string::npos;
  if (whole.is(kDict) && part.is(kList, kDict)) part.Reject("a key");
  for (Iterator iterator(whole); const std::optional<Value> item = iterator.Next();) {
    if (Equal(*item, part)) return true;
  }
  return false;
}

std::optional<Value> FindItem(const Value& object, const Value& key) {
  if (object.is(kUndefined)) object.Reject("something with items");
  if (object.is(kLoop) && key.is(kString)) return object.attributes()(key.text());
  if (object.is(kDict, kNamespace)) {
    const Value* value = Find(object.entries(), key);
    return value == nullptr ? std::nullopt : std::optional(*value);
  }
  if (!object.is(kString, kList, kTuple, kRange) || !key.is(kInt, kBool)) return std::nullopt;
  const int64_t length = Length(object), at = key.integer() + (key.integer() < 0 ? length : 0);
  if (at < 0 || at >= length) return std::nullopt;
  return object.is(kString) ? GetSlice(object, at, at + 1, {}) : object.items()[at];
}

template <class Sequence>
Sequence Slice(const Sequence& whole, const Value& start, const Value& stop, const Value& step) {
  const int64_t length = std::ssize(whole);
  const int64_t stride = step.is(kNone) ? 1 : std::clamp(step.integer(), -length - 1, length + 1);
  Require(stride != 0, "the step of a slice is zero");
  const int64_t low = stride > 0 ? 0 : -1, high = low + length;
  const auto place = [&](const Value& bound, int64_t fallback) {
    return bound.is(kNone) ? fallback : std::clamp(bound.integer() + (bound.integer() < 0 ? length : 0), low, high);
  };
  const int64_t end = place(stop, stride > 0 ? high : low);
  Sequence part;
  for (int64_t at = place(start, stride > 0 ? low : high); stride > 0 ? at < end : at > end; at += stride) {
    part.push_back(whole[at]);
  }
  return part;
}

}  // namespace

Value Calculate(std::string_view symbol, const Value& a, const Value& b) {
  if (symbol == "~") return Str(a) + Str(b);
  if (symbol == "%" && a.is(kString)) return FormatPercent(a, b);
  if (symbol == "+" && a.is(kString, kList, kTuple)) return Concatenate(a, b);
  if (symbol == "*" && a.is(kString, kList, kTuple)) return Multiply(a, b.integer());
  if (symbol == "*" && b.is(kString, kList, kTuple)) return Multiply(b, a.integer());
  if (!a.is_number()) a.Reject(fmt::format("something that {} applies to", symbol));
  Require(b.number() != 0 || (symbol[0] != '/' && symbol != "%"), "division by zero");
  if (a.is(kFloat) || b.is(kFloat) || symbol == "/" || (symbol == "**" && b.number() < 0)) {
    return CalculateFloats(symbol, a.number(), b.number());
  }
  return CalculateIntegers(symbol, a.integer(), b.integer());
}

bool Compare(std::string_view symbol, const Value& a, const Value& b) {
  if (symbol == "==" || symbol == "!=") return Equal(a, b) == (symbol == "==");
  if (symbol.ends_with("in")) return Contains(b, a) == (symbol == "in");
  return (symbol[0] == '<' ? Less(a, b) : Less(b, a)) || (symbol.ends_with('=') && Equal(a, b));
}

Value GetAttribute(const Value& object, const Value& name) {
  std::optional<Value> found = FindMethod(object, name.text());
  if (!found) found = FindItem(object, name);
  return found ? *found : Value::Undefined(name.text());
}

Value GetItem(const Value& object, const Value& key) {
  std::optional<Value> found = FindItem(object, key);
  if (!found && key.is(kString)) found = FindMethod(object, key.text());
  return found ? *found : Value::Undefined(key.is(kString, kInt) ? Str(key) : "item");
}

Value GetSlice(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (object.is(kString)) return Value(Encode(Slice(Decode(object.text()), start, stop, step))).WithSafe(object.safe());
  if (!object.is(kList, kTuple, kRange)) object.Reject("a string or a list to slice");
  return Value(Slice(object.items(), start, stop, step), object.kind());
}

}  // namespace weft::jinja
