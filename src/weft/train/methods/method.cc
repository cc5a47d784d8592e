#include "weft/train/methods/method.h"

#include "weft/train/methods/distillation.h"

namespace weft {

Method MethodOf(const Config& config) {
  if (config.use_dpo) return PreferenceMethod();
  if (config.use_distillation) return DistillationMethod(config);
  if (config.use_grpo) return GrpoMethod();
  return LanguageMethod();
}

}  // namespace weft
