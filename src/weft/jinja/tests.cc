#include <map>

#include "weft/base/error.h"
#include "weft/jinja/builtins.h"
#include "weft/jinja/operators.h"

namespace weft::jinja {

bool ApplyTest(const std::string& name, const Value& subject, const Arguments& arguments) {
  using enum Value::Kind;
  static const std::map<std::string_view, std::string_view> comparisons{
      {"==", "=="}, {"eq", "=="},         {"equalto", "=="}, {"!=", "!="}, {"ne", "!="}, {"<", "<"},
      {"lt", "<"},  {"lessthan", "<"},    {"<=", "<="},      {"le", "<="}, {">", ">"},   {"gt", ">"},
      {">=", ">="}, {"greaterthan", ">"}, {"ge", ">="},      {"in", "in"}};
  if (const auto found = comparisons.find(name); found != comparisons.end()) {
    return Compare(found->second, subject, arguments.Bind({{"seq"}})[0]);
  }
  if (name == "divisibleby") return Equal(Calculate("%", subject, arguments.Bind({{"num"}})[0]), 0);
  if (name == "sameas") {
    const auto [other] = arguments.Bind({{"other"}});
    Require(other.is(kNone, kBool), "sameas is supported only with none, true and false");
    return subject.kind() == other.kind() && Equal(subject, other);
  }
  arguments.RequireNone();
  if (name == "defined" || name == "undefined") return subject.is(kUndefined) == (name == "undefined");
  if (name == "true" || name == "false") return subject.is(kBool) && IsTrue(subject) == (name == "true");
  if (name == "odd" || name == "even") return Equal(Calculate("%", subject, 2), name == "odd");
  if (name == "none") return subject.is(kNone);
  if (name == "boolean") return subject.is(kBool);
  if (name == "integer") return subject.is(kInt, kHugeInt);
  if (name == "float") return subject.is(kFloat);
  if (name == "number") return subject.is_number() || subject.is(kHugeInt);
  if (name == "string") return subject.is(kString);
  if (name == "mapping") return subject.is(kDict);
  if (name == "escaped") return subject.safe();
  if (name == "callable") return subject.is(kFunction, kLoop, kUndefined);
  const bool sequence = subject.is(kString, kList, kTuple, kRange, kDict, kUndefined);
  if (name == "sequence") return sequence;
  if (name == "iterable") return sequence || subject.is(kView, kGenerator, kLoop);
  Fail("the test {} is not supported", name);
}

}  // namespace weft::jinja
