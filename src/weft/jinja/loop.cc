#include "weft/jinja/loop.h"

#include "weft/base/error.h"
#include "weft/jinja/arguments.h"

namespace weft::jinja {

bool Loop::Has(size_t count) {
  while (kept_.size() < count) {
    std::optional<Value> item = source_.Next();
    if (!item) return false;
    if (keeps_(*item)) kept_.push_back(std::move(*item));
  }
  return true;
}

std::optional<Value> Loop::Next() { return Has(index_ + 1) ? std::optional(kept_[index_++]) : std::nullopt; }

Value Loop::Attribute(const std::string& name) {
  if (name == "index") return index_;
  if (name == "index0") return index_ - 1;
  if (name == "first") return index_ == 1;
  if (name == "last") return !Has(index_ + 1);
  if (name == "previtem" && index_ > 1) return kept_[index_ - 2];
  if (name == "nextitem" && Has(index_ + 1)) return kept_[index_];
  if (name == "depth" || name == "depth0") return name == "depth" ? 1 : 0;
  if (name == "length" || name == "revindex" || name == "revindex0") {
    Has(SIZE_MAX);
    return name == "length" ? kept_.size() : kept_.size() - index_ + (name == "revindex" ? 1 : 0);
  }
  if (name == "cycle") {
    return Value::Callable([turn = index_ - 1](const Arguments& arguments) {
      Require(!arguments.positional.empty(), "loop.cycle has no items");
      return arguments.positional[turn % arguments.positional.size()];
    });
  }
  Require(name != "changed", "loop.changed is not supported");
  return Value::Undefined("loop." + name);
}

}  // namespace weft::jinja
