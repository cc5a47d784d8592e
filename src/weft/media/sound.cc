#include "weft/media/sound.h"

#include <future>

#include "weft/base/module.h"
#include "weft/sound/decode.h"

namespace weft {

std::optional<std::vector<float>> DecodeSound(std::string_view bytes, double most_seconds) {
  // soxr brings OpenMP, which under OMP_PROC_BIND ties the thread that loads it, and all that it starts, to one core.
  static const auto decode = reinterpret_cast<decltype(&WeftDecodeSound)>(
      std::async(std::launch::async, FindInModule, "sound", "sounds", "WeftDecodeSound").get());
  std::vector<float> samples;
  if (!decode(bytes, kSampleRate, most_seconds, samples)) return std::nullopt;
  return samples;
}

}  // namespace weft
