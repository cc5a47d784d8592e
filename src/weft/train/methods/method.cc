#include "weft/train/methods/method.h"

namespace weft {

Method MethodOf(const Config& config) {
  if (config.use_dpo) return PreferenceMethod();
  return LanguageMethod();
}

}  // namespace weft
