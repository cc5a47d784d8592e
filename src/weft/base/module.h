#pragma once

#include <string_view>

namespace weft {

// An extern "C" function of libweft_<module>.so, which is loaded on first use. `users` says what needs it, for an
// error.
void* FindInModule(std::string_view module, std::string_view users, const char* name);

}  // namespace weft
