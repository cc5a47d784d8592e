#include "weft/jinja/json.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "weft/base/error.h"
#include "weft/jinja/budget.h"
#include "weft/jinja/print.h"
#include "weft/jinja/strings.h"

namespace weft::jinja {
namespace {

using enum Value::Kind;

// Takes the parser's events, since its own tree would turn a long integer into a float.
class Builder final : public nlohmann::json::json_sax_t {
 public:
  Value result() const { return open_[0][0]; }

  bool null() override { return Add({}); }
  bool boolean(bool value) override { return Add(value); }
  bool number_integer(int64_t value) override { return Add(value); }
  bool number_unsigned(uint64_t value) override {
    return Add(value <= INT64_MAX ? Value(value) : Value(std::to_string(value), kHugeInt));
  }
  bool number_float(double value, const std::string& text) override {
    return Add(text.find_first_of(".eE") == std::string::npos ? Value(text, kHugeInt) : Value(value));
  }
  bool string(std::string& text) override { return Add(std::move(text)); }
  bool key(std::string& text) override { return string(text); }
  bool binary(binary_t& /*bytes*/) override { return false; }
  bool start_array(size_t /*size*/) override {
    Require(std::ssize(open_) <= kMostValueDepth, "it is nested more than {} deep", kMostValueDepth);
    open_.emplace_back();
    return true;
  }
  bool start_object(size_t size) override { return start_array(size); }
  bool end_array() override { return Add(Value(Close())); }
  bool end_object() override {
    const List parts = Close();
    Entries entries;
    for (size_t i = 0; i < parts.size(); i += 2) Assign(entries, parts[i], parts[i + 1]);
    return Add(Value(std::move(entries)));
  }
  bool parse_error(size_t /*at*/, const std::string& /*token*/, const nlohmann::json::exception& fault) override {
    std::string_view why = fault.what();
    why.remove_prefix(why.find(' ') + 1);
    Fail("it is not JSON: {}", why.substr(0, std::min<size_t>(why.find("; last read"), 200)));
  }

 private:
  bool Add(Value value) {
    Spend();
    open_.back().push_back(std::move(value));
    return true;
  }
  List Close() {
    List parts = std::move(open_.back());
    open_.pop_back();
    return parts;
  }

  std::vector<List> open_{1};
};

class Writer {
 public:
  explicit Writer(const JsonStyle& style) : style_(style) {}

  void Write(const Value& value, int depth) {
    Spend(4 * Budget::kStep);
    if (value.is(kString)) {
      Spend(4 * std::ssize(value.text()));
      Put(nlohmann::json(value.text()).dump(-1, ' ', style_.ensure_ascii));
    } else if (value.is(kList, kTuple)) {
      WriteAll("[]", value.items(), depth, [&](const Value& item) { Write(item, depth + 1); });
    } else if (value.is(kDict)) {
      Entries entries = value.entries();
      if (style_.sort_keys) std::ranges::stable_sort(entries, Less, &Entries::value_type::first);
      WriteAll("{}", entries, depth, [&](const auto& entry) {
        Write(entry.first.is(kString) ? entry.first : Scalar(entry.first), depth);
        Put(style_.colon);
        Write(entry.second, depth + 1);
      });
    } else {
      Put(Scalar(value));
    }
  }

  std::string out;

 private:
  static std::string Scalar(const Value& value) {
    if (value.is(kNone)) return "null";
    if (value.is(kBool)) return IsTrue(value) ? "true" : "false";
    if (!value.is(kInt, kHugeInt, kFloat)) value.Reject("something that JSON can hold");
    const std::string text = Repr(value);
    return text == "nan" ? "NaN" : Replace(text, "inf", "Infinity");
  }

  void WriteAll(std::string_view brackets, const auto& items, int depth, const auto& write) {
    Put(brackets.substr(0, 1));
    for (const auto& item : items) {
      if (&item != items.data()) Put(style_.comma);
      NewLine(depth + 1);
      write(item);
    }
    if (!items.empty()) NewLine(depth);
    Put(brackets.substr(1));
  }

  void NewLine(int depth) {
    if (style_.indent) Put("\n" + Repeat(*style_.indent, depth));
  }

  void Put(std::string_view text) { RequireShortText(std::ssize(out += text)); }

  const JsonStyle& style_;
};

}  // namespace

Value FromJson(std::string_view text, std::string_view name) try {
  RequireShortText(std::ssize(text));
  Require(text.find('\0') == std::string_view::npos,
          "it is not JSON: it has a NUL byte");  // The parser would end there.
  const Budget budget(Budget::kUsual);
  Builder builder;
  nlohmann::json::sax_parse(text, &builder);
  return builder.result();
} catch (const Error& error) {
  Fail("cannot read {}: {}", name, error.what());
}

std::string ToJson(const Value& value, const JsonStyle& style) {
  Writer writer(style);
  writer.Write(value, 0);
  return std::move(writer.out);
}

}  // namespace weft::jinja
