#pragma once

namespace weft {

// Merely loading Arrow takes 100 ms, so all that uses it is in a module (src/weft/arrow) that is loaded on first use.
void* FindInArrowModule(const char* name);

}  // namespace weft

// The module's extern "C" function of that name.
#define WEFT_FROM_ARROW(function) reinterpret_cast<decltype(&(function))>(::weft::FindInArrowModule(#function))
