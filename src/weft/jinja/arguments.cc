#include "weft/jinja/arguments.h"

#include <algorithm>

#include "weft/base/error.h"

namespace weft::jinja {

void Arguments::Bind(std::span<const Parameter> parameters, std::span<Value> values) const {
  Require(positional.size() <= parameters.size(), "expected at most {} arguments, but got {}", parameters.size(),
          positional.size());
  std::ranges::copy(positional, values.begin());
  const std::span rest = parameters.subspan(positional.size());
  for (const auto& [name, value] : named) {
    Require(std::ranges::count(rest, name.text(), &Parameter::name) > 0, "unexpected argument '{}'", name.text());
  }
  for (size_t i = positional.size(); i < parameters.size(); ++i) {
    const Value* given = named.empty() ? nullptr : Find(named, parameters[i].name);
    Require(given != nullptr || parameters[i].fallback, "the argument '{}' is missing", parameters[i].name);
    values[i] = given != nullptr ? *given : *parameters[i].fallback;
  }
}

Arguments Arguments::Drop(size_t count) const {
  Require(count <= positional.size(), "an argument is missing");
  return {List(positional.begin() + count, positional.end()), named};
}

}  // namespace weft::jinja
