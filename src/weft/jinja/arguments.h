#pragma once

#include <array>
#include <span>

#include "weft/jinja/value.h"

namespace weft::jinja {

struct Parameter {
  std::string_view name;
  std::optional<Value> fallback;  // Without one it is required.
};

struct Arguments {
  // The value of each parameter, by Python's rules.
  template <size_t kCount>
  std::array<Value, kCount> Bind(const Parameter (&parameters)[kCount]) const {
    std::array<Value, kCount> values;
    Bind(parameters, values);
    return values;
  }
  void Bind(std::span<const Parameter> parameters, std::span<Value> values) const;
  void RequireNone() const { Bind({}, {}); }

  // Without the first `count` positional ones.
  Arguments Drop(size_t count) const;

  List positional;
  Entries named;
};

}  // namespace weft::jinja
