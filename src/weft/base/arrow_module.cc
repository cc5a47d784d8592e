#include "weft/base/arrow_module.h"

#include <dlfcn.h>

#include "weft/base/error.h"

namespace weft {

void* FindInArrowModule(const char* name) {
  // The library's run path has its own folder.
  void* module = dlopen("libweft_arrow.so", RTLD_NOW);
  if (module == nullptr) {
    Fail("Parquet, Arrow, s3:// and gs:// need libweft_arrow.so beside libweft.so: {}. `make` builds it", dlerror());
  }
  void* function = dlsym(module, name);
  Require(function != nullptr, "libweft_arrow.so has no {}: it is from another version of Weft", name);
  return function;
}

}  // namespace weft
