#pragma once

#include "weft/jinja/value.h"

namespace weft::jinja {

// The state of a for loop. As in Jinja, an item is tested only once it is needed, so the body can affect the test.
class Loop {
 public:
  Loop(const Value& iterable, std::function<bool(const Value&)> keeps) : source_(iterable), keeps_(std::move(keeps)) {}

  std::optional<Value> Next();

  // Of the template's variable `loop`.
  Value Attribute(const std::string& name);

 private:
  bool Has(size_t count);

  Iterator source_;
  std::function<bool(const Value&)> keeps_;
  List kept_;
  size_t index_ = 0;  // From 1.
};

}  // namespace weft::jinja
