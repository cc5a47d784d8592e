#include "weft/config/older_names.h"

#include "weft/config/words.h"

namespace weft {

std::span<const OlderName> OlderNames() {
  static constexpr OlderName kNames[] = {
      {"cosine_learning_rate_final_fraction", "learning_rate_final_fraction"},
      {"quantization_calibration_method",
       "weight_quantization_calibration_method|act_quantization_calibration_method|bwd_quantization_calibration_"
       "method"},
  };
  return kNames;
}

Layer WithNewerNames(Layer layer, Remarks& remarks) {
  for (const auto& [name, now] : OlderNames()) {
    const auto older = layer.extract(std::string(name));
    if (!older) continue;
    for (const std::string_view key : Words(now)) {
      if (SameMeaning(layer.emplace(key, older.mapped()).first->second.value, older.mapped().value)) continue;
      remarks.Fault(older.mapped().origin,
                    fmt::format("{} is an older name of {}, which has another value; keep one", name, key));
    }
  }
  return layer;
}

}  // namespace weft
