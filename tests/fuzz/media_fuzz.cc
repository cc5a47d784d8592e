#include <algorithm>
#include <cmath>

#include "fuzz/fuzz.h"
#include "weft/base/error.h"
#include "weft/media/medium.h"

// libsndfile 1.2.2 loses 6 KB on an Ogg file whose header is damaged.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" const char* __lsan_default_suppressions() { return "leak:vorbis_info_init"; }

namespace weft {

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds;
  for (const FileInfo& file : ListFolder(FixturePath("media/files"))) {
    if (file.is_file()) seeds.push_back(ReadFile(file.path, kMostMediumBytes));
  }
  return seeds;
}

void Fuzz(std::string_view input) {
  Config config;
  config.use_multimodal = config.use_audio = true;
  config.vision_encoder_block = "qwen3_omni";
  config.patch_size_for_vit = 2;
  config.image_max_pixels = config.video_max_pixels = 256;
  config.video_max_frames = 4;
  config.max_sample_len_for_audio = 300;
  for (const MediumKind kind : {MediumKind::kImage, MediumKind::kVideo, MediumKind::kAudio}) {
    try {
      const Medium medium = DecodeMedium(config, kind, input, "input");
      Check(medium.tokens() > 0, "a medium has a token");
      Check(medium.tokens() == DecodeMedium(config, kind, input, "input", Detail::kCounted).tokens(),
            "counts are right");
      for (const MediaPieces& pieces : medium.pieces) {
        Check(std::ranges::all_of(pieces.values.floats(), [](float x) { return std::isfinite(x); }),
              "values are finite");
      }
    } catch (const Error&) {  // NOLINT(*-empty-catch): it may be of another kind.
    }
  }
}

}  // namespace weft
