#include "fuzz/fuzz.h"
#include "weft/base/error.h"
#include "weft/media/processor_files.h"

namespace weft {

constexpr std::array kFamilies{"gemma3", "gemma4", "llama4", "qwen3_vl", "qwen3_omni"};

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds;
  for (const char* family : kFamilies) {
    seeds.push_back(ReadFixture(Path("media/processors") / family / "processor_config.json"));
  }
  return seeds;
}

void Fuzz(std::string_view input) {
  const Source source(AsFile("processor_config.json", input).parent_path().string());
  Config config;
  config.patch_size_for_vit = config.pooling_kernel_size_for_vit = 2;
  for (const char* family : kFamilies) {
    config.vision_encoder_block = family;
    try {
      Check(WithProcessorKeys(config, source, Sense::kVision).video_fps > 0, "keys are in their ranges");
    } catch (const Error&) {  // NOLINT(*-empty-catch): it may be of another family.
    }
  }
  WithProcessorKeys(config, source, Sense::kAudio);
}

}  // namespace weft
