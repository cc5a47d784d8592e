#pragma once

#include "weft/jinja/value.h"

// Messages and tools as data sets write them, in the form that chat templates take.
namespace weft {

jinja::Value Message(std::string_view role, jinja::Value content);
const std::string& RoleOf(const jinja::Value& message);

// A field of an object, whatever the case of its name. None if there is none.
jinja::Value FieldOf(const jinja::Value& object, std::string_view name);

// From a list of messages, or from one. Each has role and content, or ShareGPT's from and value.
jinja::List ReadMessages(const jinja::Value& messages, std::string_view name);

// As JSON text, which is empty for none.
std::string ReadTools(const jinja::Value& tools);

}  // namespace weft
