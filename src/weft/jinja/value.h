#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace weft::jinja {

class Value;
struct Arguments;
using List = std::vector<Value>;
using Entries = std::vector<std::pair<Value, Value>>;  // In the order of insertion.
using Function = std::function<Value(const Arguments&)>;
using Attributes = std::function<Value(const std::string&)>;

// A Python value as a template sees it. Cheap to copy, and immutable but for a namespace and a generator.
class Value {
 public:
  enum class Kind : uint8_t {
    kNone,
    kUndefined,
    kBool,
    kInt,
    kFloat,
    kHugeInt,  // The digits of an integer from JSON that needs over 64 bits. It can be printed.
    kString,
    kList,
    kTuple,
    kRange,
    kView,       // Of a dict's keys, values or items: it has a length, and no indices.
    kGenerator,  // What filters such as select give: always true, and without a length.
    kDict,
    kNamespace,
    kLoop,
    kFunction,
  };
  using enum Kind;

  Value() = default;
  template <std::integral T>
  Value(T number) : kind_(std::same_as<T, bool> ? kBool : kInt), integer_(static_cast<int64_t>(number)) {}
  Value(double number);
  Value(std::string text, Kind kind = kString);
  Value(const char* text) : Value(std::string(text)) {}
  Value(std::string_view text) : Value(std::string(text)) {}
  explicit Value(List items, Kind kind = kList);
  explicit Value(Entries entries);

  static Value Undefined(std::string_view name) { return {std::string(name), kUndefined}; }
  static Value Namespace(Entries& entries);  // Not owned, so a cycle leaks nothing.
  static Value Loop(Attributes attributes);
  static Value Callable(Function function);
  static Value Method(Function function, const Value& self);  // The function holds `self`.

  Kind kind() const { return kind_; }
  bool is(std::same_as<Kind> auto... kinds) const { return ((kind_ == kinds) || ...); }
  bool is_number() const { return is(kBool, kInt, kFloat); }
  std::string_view type_name() const;

  // Each throws, saying what the value is, if it is of another kind.
  int64_t integer() const;
  double number() const;
  const std::string& text() const;
  const List& items() const;
  Entries& entries() const;
  const Attributes& attributes() const;
  const Function& function() const;
  const std::string& digits() const;  // Only of a kHugeInt.
  [[noreturn]] void Reject(std::string_view expected) const;

  // Jinja's Markup: a string marked safe, which escapes for HTML what is added to it.
  bool safe() const { return safe_; }
  Value WithSafe(bool safe) const;

 private:
  friend class Iterator;
  void Holds(const Value& part);

  Kind kind_ = kNone;
  bool safe_ = false;
  uint8_t depth_ = 0;
  int64_t integer_ = 0;  // Or the bits of a float.
  std::shared_ptr<void> held_;
};

// Goes through what Python's iter() gives, and uses up a generator as it goes.
class Iterator {
 public:
  explicit Iterator(const Value& iterable);
  std::optional<Value> Next();

 private:
  Value sequence_;
  size_t at_ = 0;
};

List ToList(const Value& iterable);
bool IsTrue(const Value& value);
int64_t Length(const Value& value);
bool Equal(const Value& a, const Value& b);
bool Less(const Value& a, const Value& b);

const Value* Find(const Entries& entries, const Value& key);
void Assign(Entries& entries, const Value& key, Value value);

}  // namespace weft::jinja
