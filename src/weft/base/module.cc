#include "weft/base/module.h"

#include <dlfcn.h>

#include "weft/base/arrow_module.h"
#include "weft/base/error.h"

namespace weft {

void* FindInModule(std::string_view module, std::string_view users, const char* name) {
  const std::string file = fmt::format("libweft_{}.so", module);
  void* library = dlopen(file.c_str(), RTLD_NOW);  // The library's run path has its own folder.
  if (library == nullptr) Fail("{} need {} beside libweft.so: {}. `make` builds it", users, file, dlerror());
  void* function = dlsym(library, name);
  Require(function != nullptr, "{} has no {}: it is from another version of Weft", file, name);
  return function;
}

void* FindInArrowModule(const char* name) { return FindInModule("arrow", "Parquet, Arrow, s3:// and gs://", name); }

}  // namespace weft
