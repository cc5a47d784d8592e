#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "weft/base/array.h"
#include "weft/base/files.h"
#include "weft/config/media_shapes.h"

// An image, a video or a sound, made ready for a model's encoders. All of this is thread-safe.
namespace weft {

constexpr int64_t kMostMediumBytes = int64_t{256} << 20;  // Of a file that is read whole: all but what ffmpeg reads.

enum class MediumKind : uint8_t { kImage, kVideo, kAudio };

std::string_view NameOf(MediumKind kind);  // "image", "video" or "audio", as in the keys and in a message's parts.

// What an encoder reads, as config/media_shapes.h lays it out.
struct MediaPieces {
  int64_t count = 0;
  Array values, places;  // Empty if there are none, or if they were only counted.
};

struct Medium {
  const MediaPieces& of(Sense sense) const { return pieces[static_cast<size_t>(sense)]; }
  MediaPieces& of(Sense sense) { return pieces[static_cast<size_t>(sense)]; }

  // The tokens that stand for its slots. A text also gets a few that stand around them.
  int64_t tokens() const { return groups * rows * columns + sound_tokens; }

  MediumKind kind = MediumKind::kImage;
  std::array<MediaPieces, 2> pieces;  // By Sense. A video that is heard has both.

  int64_t groups = 0, rows = 0, columns = 0;  // Of what is seen: its groups, and the tokens along the sides of each.
  int64_t tiles_across = 1;                   // In llama4.
  std::vector<double> seconds;                // Of a video, when each group is seen.
  int64_t sound_tokens = 0;
};

// With kCounted, an image costs only the reading of its header, and the Medium lacks only its values and places.
enum class Detail : uint8_t { kWhole, kCounted };

// From the bytes of a file, which errors call `name`. It starts no program, so a video must be a GIF. Throws an Error
// if the bytes are bad or past a limit, and a UsageError if the model does not take that kind.
Medium DecodeMedium(const Config& config, MediumKind kind, std::string_view bytes, std::string_view name,
                    Detail detail = Detail::kWhole);

// From a file. A video may also be a folder or a glob of images, or whatever ffmpeg reads.
Medium LoadMedium(const Config& config, MediumKind kind, const Path& path, Detail detail = Detail::kWhole);

// Those of image_path, video_path and audio_path, in that order.
std::vector<Medium> LoadPromptMedia(const Config& config);

// All padding. Throws if memory would not hold them.
MediaPieces BlankPieces(const PieceShape& shape, int64_t count);

// One after another, with their groups numbered anew, and then padding up to `least` pieces.
MediaPieces JoinPieces(const PieceShape& shape, std::span<const MediaPieces> parts, int64_t least = 0);

}  // namespace weft
