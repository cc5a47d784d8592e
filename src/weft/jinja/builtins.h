#pragma once

#include "weft/jinja/arguments.h"

// What Jinja, Python and transformers give a template. A filter, test or method that Weft lacks is refused by name.
namespace weft::jinja {

Value ApplyFilter(const std::string& name, const Value& subject, const Arguments& arguments);
bool ApplyTest(const std::string& name, const Value& subject, const Arguments& arguments);

// The method bound to its object, if Python's type has one of that name.
std::optional<Value> FindMethod(const Value& object, const std::string& name);

// The global function of that name, or undefined. namespace is the renderer's own.
Value FindGlobal(const std::string& name);

// The entries of Python's dict(arguments).
Entries DictOf(const Arguments& arguments);

}  // namespace weft::jinja
