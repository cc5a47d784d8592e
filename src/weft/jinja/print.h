#pragma once

#include "weft/jinja/arguments.h"

namespace weft::jinja {

// Python's str() and repr(). What Python would print with an address is refused.
std::string Str(const Value& value);
std::string Repr(const Value& value);

// The text marked safe, and escaped for HTML unless it was safe already.
Value Escape(const Value& value);

// `format % values` and `format.format(arguments)`. Widths and precisions are refused.
std::string FormatPercent(const Value& format, const Value& values);
std::string FormatBraces(const Value& format, const Arguments& arguments);

}  // namespace weft::jinja
