#pragma once

#include "weft/jinja/value.h"

namespace weft::jinja {

// + - * / // % ** and ~. An integer result of over 64 bits is refused.
Value Calculate(std::string_view symbol, const Value& a, const Value& b);

// == != < <= > >= in and "not in".
bool Compare(std::string_view symbol, const Value& a, const Value& b);

// `object.name` looks for a method before an item, and `object[key]` for an item first. What is absent is undefined.
Value GetAttribute(const Value& object, const Value& name);
Value GetItem(const Value& object, const Value& key);

Value GetSlice(const Value& object, const Value& start, const Value& stop, const Value& step);

}  // namespace weft::jinja
