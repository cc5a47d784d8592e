#include "weft/jinja/value.h"

#include <algorithm>
#include <array>
#include <bit>

#include "weft/base/error.h"
#include "weft/base/text.h"
#include "weft/jinja/budget.h"

namespace weft::jinja {
namespace {

using enum Value::Kind;

struct Sequence {
  List items;
  size_t taken = 0;  // From a generator.
};

}  // namespace

Value::Value(double number) : kind_(kFloat), integer_(std::bit_cast<int64_t>(number)) {}

Value::Value(std::string text, Kind kind) : kind_(kind) {
  RequireShortText(std::ssize(text));
  Spend(2 * Budget::kStep + std::ssize(text));
  held_ = std::make_shared<std::string>(std::move(text));
}

Value::Value(List items, Kind kind) : kind_(kind) {
  Spend(2 * Budget::kStep);
  for (const Value& item : items) Holds(item);
  held_ = std::make_shared<Sequence>(Sequence{std::move(items)});
}

Value::Value(Entries entries) : kind_(kDict) {
  Spend(2 * Budget::kStep);
  for (const auto& [key, value] : entries) {
    Holds(key);
    Holds(value);
  }
  held_ = std::make_shared<Entries>(std::move(entries));
}

Value Value::Namespace(Entries& entries) {
  Value value;
  value.kind_ = kNamespace;
  value.held_ = std::shared_ptr<void>(value.held_, &entries);
  return value;
}

Value Value::Loop(Attributes attributes) {
  Value value;
  value.kind_ = kLoop;
  value.held_ = std::make_shared<Attributes>(std::move(attributes));
  return value;
}

Value Value::Callable(Function function) {
  Value value;
  value.kind_ = kFunction;
  value.held_ = std::make_shared<Function>(std::move(function));
  return value;
}

Value Value::Method(Function function, const Value& self) {
  Value value = Callable(std::move(function));
  value.Holds(self);
  return value;
}

// Printing, comparing and destroying recurse.
void Value::Holds(const Value& part) {
  Spend();
  Require(part.depth_ < kMostValueDepth, "a value is nested more than {} deep", kMostValueDepth);
  depth_ = std::max<uint8_t>(depth_, part.depth_ + 1);
}

std::string_view Value::type_name() const {
  static constexpr std::array kNames{
      "none",     "undefined",   "a boolean", "an integer", "a float",          "an integer of over 64 bits",
      "a string", "a list",      "a tuple",   "a range",    "a view of a dict", "a generator",
      "a dict",   "a namespace", "a loop",    "a function"};
  return kNames[static_cast<size_t>(kind_)];
}

void Value::Reject(std::string_view expected) const {
  if (is(kUndefined)) Fail("{} is undefined", *static_cast<const std::string*>(held_.get()));
  Fail("expected {}, but got {}", expected, type_name());
}

int64_t Value::integer() const {
  if (!is(kInt, kBool)) Reject("an integer");
  return integer_;
}

double Value::number() const {
  if (!is_number()) Reject("a number");
  return is(kFloat) ? std::bit_cast<double>(integer_) : static_cast<double>(integer_);
}

const std::string& Value::text() const {
  if (!is(kString)) Reject("a string");
  const auto& text = *static_cast<const std::string*>(held_.get());
  Spend(std::ssize(text));
  return text;
}

const std::string& Value::digits() const { return *static_cast<const std::string*>(held_.get()); }

const List& Value::items() const {
  if (!is(kList, kTuple, kRange, kView)) Reject("a list");
  return static_cast<const Sequence*>(held_.get())->items;
}

Entries& Value::entries() const {
  if (!is(kDict, kNamespace)) Reject("a dict");
  return *static_cast<Entries*>(held_.get());
}

const Attributes& Value::attributes() const {
  if (!is(kLoop)) Reject("a loop");
  return *static_cast<const Attributes*>(held_.get());
}

const Function& Value::function() const {
  if (!is(kFunction)) Reject("a function");
  return *static_cast<const Function*>(held_.get());
}

Value Value::WithSafe(bool safe) const {
  Value copy = *this;
  copy.safe_ = safe;
  return copy;
}

Iterator::Iterator(const Value& iterable) : sequence_(iterable) {
  if (iterable.is(kList, kTuple, kRange, kView, kGenerator)) return;
  List items;
  if (iterable.is(kDict)) {
    for (const auto& entry : iterable.entries()) items.push_back(entry.first);
  } else if (iterable.is(kString)) {
    const std::string& text = iterable.text();
    for (size_t begin = 0, end = 1; begin < text.size(); begin = end++) {
      while (end < text.size() && IsUtf8Continuation(text[end])) ++end;
      items.emplace_back(text.substr(begin, end - begin));
    }
  } else if (!iterable.is(kUndefined)) {
    iterable.Reject("something to loop over");
  }
  sequence_ = Value(std::move(items));
}

std::optional<Value> Iterator::Next() {
  Spend();
  auto& sequence = *static_cast<Sequence*>(sequence_.held_.get());
  size_t& at = sequence_.is(kGenerator) ? sequence.taken : at_;
  if (at == sequence.items.size()) return std::nullopt;
  return sequence.items[at++];
}

List ToList(const Value& iterable) {
  List items;
  for (Iterator iterator(iterable); std::optional<Value> item = iterator.Next();) items.push_back(std::move(*item));
  return items;
}

bool IsTrue(const Value& value) {
  if (value.is_number()) return value.number() != 0;
  if (value.is(kString)) return !value.text().empty();
  if (value.is(kList, kTuple, kRange, kView, kDict)) return Length(value) > 0;
  return !value.is(kNone, kUndefined);
}

int64_t Length(const Value& value) {
  if (value.is(kUndefined)) return 0;
  if (value.is(kString)) return static_cast<int64_t>(CountCharacters(value.text()));
  if (value.is(kDict)) return std::ssize(value.entries());
  if (!value.is(kList, kTuple, kRange, kView)) value.Reject("something with a length");
  return std::ssize(value.items());
}

bool Equal(const Value& a, const Value& b) {
  Spend(Budget::kStep / 4);
  if (a.is(kInt) && b.is(kInt)) return a.integer() == b.integer();
  if (a.is_number() && b.is_number()) return a.number() == b.number();
  if (a.kind() != b.kind()) return false;
  switch (a.kind()) {
    case kNone:
    case kUndefined:
      return true;
    case kString:
      return a.text() == b.text();
    case kHugeInt:
      return a.digits() == b.digits();
    case kList:
    case kTuple:
    case kRange:
      return std::ranges::equal(a.items(), b.items(), Equal);
    case kDict:
      return Length(a) == Length(b) && std::ranges::all_of(a.entries(), [&](const auto& entry) {
               const Value* other = Find(b.entries(), entry.first);
               return other != nullptr && Equal(entry.second, *other);
             });
    default:
      Fail("comparing {} with another is not supported", a.type_name());
  }
}

bool Less(const Value& a, const Value& b) {
  Spend();
  if (a.is(kInt) && b.is(kInt)) return a.integer() < b.integer();
  if (a.is_number()) return a.number() < b.number();
  if (a.is(kString)) return a.text() < b.text();
  if (!a.is(kList, kTuple)) a.Reject("something that has an order");
  if (b.kind() != a.kind()) b.Reject(a.type_name());
  const auto [left, right] = std::ranges::mismatch(a.items(), b.items(), Equal);
  return right != b.items().end() && (left == a.items().end() || Less(*left, *right));
}

const Value* Find(const Entries& entries, const Value& key) {
  for (const auto& entry : entries) {
    if (Equal(entry.first, key)) return &entry.second;
  }
  return nullptr;
}

void Assign(Entries& entries, const Value& key, Value value) {
  if (key.is(kList, kDict)) key.Reject("a key");
  for (auto& entry : entries) {
    if (!Equal(entry.first, key)) continue;
    entry.second = std::move(value);
    return;
  }
  entries.emplace_back(key, std::move(value));
}

}  // namespace weft::jinja
