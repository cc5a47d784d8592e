#include "weft/media/medium.h"

#include <algorithm>
#include <ranges>

#include "weft/base/error.h"
#include "weft/base/glob.h"
#include "weft/base/memory.h"
#include "weft/media/ffmpeg.h"
#include "weft/media/formats/formats.h"
#include "weft/media/hearing.h"
#include "weft/media/seeing.h"
#include "weft/media/sizes.h"
#include "weft/media/sound.h"

namespace weft {
namespace {

constexpr std::string_view kNotHeard = "use_audio_in_video is true, so it must be a file with a sound track";

void RequireTaken(const Config& c, MediumKind kind) {
  if (kind == MediumKind::kAudio) {
    Require<UsageError>(c.use_audio, "a sound needs use_audio=true, and a model with an audio encoder");
    return;
  }
  Require<UsageError>(c.use_multimodal && c.vision_encoder_block != "none",
                      "an image or a video needs use_multimodal=true, and a model with a vision tower");
  if (kind == MediumKind::kImage) return;
  Require<UsageError>(TakesVideo(c), "{} takes no video. Give it some of the frames as images", c.vision_encoder_block);
  Require<UsageError>(!c.use_audio_in_video || (c.use_audio && c.vision_encoder_block == "qwen3_omni"),
                      "use_audio_in_video needs use_audio=true, and vision_encoder_block=qwen3_omni");
}

template <class Make>
Medium MakeNamed(const Config& c, MediumKind kind, std::string_view name, const Make& make) {
  RequireTaken(c, kind);
  try {
    return make();
  } catch (const UsageError&) {
    throw;
  } catch (const Error& error) {
    Fail("cannot use the {} {}: {}", NameOf(kind), name, error.what());
  }
}

void HearThroughFfmpeg(const Config& c, const Path& file, Detail detail, Medium& medium) {
  const auto samples = DecodeSound(SoundWithFfmpeg(file, SecondsToDecode(c)), SecondsToDecode(c));
  Require(samples.has_value(), "ffmpeg found no sound in it");
  Hear(c, *samples, detail, medium);
}

Medium LoadVideo(const Config& c, const Path& path, Detail detail) {
  const Video video = OpenVideo(path);
  Medium medium = SeeVideo(c, video, detail);
  if (!c.use_audio_in_video) return medium;
  Require(video.rate > 0, "{}", kNotHeard);
  try {
    HearThroughFfmpeg(c, path, detail, medium);
  } catch (const Error& error) {
    Fail("use_audio_in_video is true, and {}", error.what());
  }
  return medium;
}

// With commas between them, unless that is the name of a file.
std::vector<Path> PathsOf(const std::string& list) {
  if (IsFile(list)) return {list};
  std::vector<Path> paths;
  for (const auto part : std::views::split(list, ',')) {
    std::string path(part.begin(), part.end());
    path.erase(0, path.find_first_not_of(' '));
    path.erase(path.find_last_not_of(' ') + 1);
    // No shell expands a ~ after a comma.
    const std::vector<Path> found = path.starts_with("~/") && !HasWildcard(path) ? Glob(path) : std::vector<Path>();
    if (!path.empty()) paths.push_back(found.empty() ? Path(path) : found[0]);
  }
  return paths;
}

}  // namespace

std::string_view NameOf(MediumKind kind) {
  return kind == MediumKind::kImage ? "image" : kind == MediumKind::kVideo ? "video" : "audio";
}

Medium DecodeMedium(const Config& c, MediumKind kind, std::string_view bytes, std::string_view name, Detail detail) {
  return MakeNamed(c, kind, name, [&] {
    Require(std::ssize(bytes) <= kMostMediumBytes, "it has more than {}", DescribeBytes(kMostMediumBytes));
    if (kind == MediumKind::kImage) return SeeImage(c, DecodeImage(bytes, detail), detail);
    if (kind == MediumKind::kVideo) {
      Require(IsGif(bytes), "it is not a GIF. Other videos are read only from a path");
      Require(!c.use_audio_in_video, "{}", kNotHeard);
      return SeeVideo(c, OpenGif(std::string(bytes)), detail);
    }
    const auto samples = DecodeSound(bytes, SecondsToDecode(c));
    Require(samples.has_value(), "it is not a WAV, FLAC, Ogg or MP3 file, or is damaged. Convert it to one of those");
    Medium medium{.kind = kind};
    Hear(c, *samples, detail, medium);
    return medium;
  });
}

Medium LoadMedium(const Config& c, MediumKind kind, const Path& path, Detail detail) {
  return MakeNamed(c, kind, path.native(), [&] {
    Require(!path.native().starts_with("http://") && !path.native().starts_with("https://"),
            "Weft fetches no web address. Download it, and give its path");
    if (kind == MediumKind::kVideo) return LoadVideo(c, path, detail);
    const std::string bytes = ReadFile(path, kMostMediumBytes);
    if (kind == MediumKind::kImage) return SeeImage(c, DecodeImage(bytes, detail), detail);
    Medium medium{.kind = kind};
    if (const auto samples = DecodeSound(bytes, SecondsToDecode(c))) {
      Hear(c, *samples, detail, medium);
    } else {
      HearThroughFfmpeg(c, path, detail, medium);
    }
    return medium;
  });
}

std::vector<Medium> LoadPromptMedia(const Config& c) {
  std::vector<Medium> media;
  for (const Path& path : PathsOf(c.image_path)) media.push_back(LoadMedium(c, MediumKind::kImage, path));
  for (const Path& path : PathsOf(c.video_path)) media.push_back(LoadMedium(c, MediumKind::kVideo, path));
  for (const Path& path : PathsOf(c.audio_path)) media.push_back(LoadMedium(c, MediumKind::kAudio, path));
  return media;
}

MediaPieces BlankPieces(const PieceShape& shape, int64_t count) {
  const int64_t bytes = Count(Shape{count, shape.features + place::kCount}) * SizeOf(kF32);
  if (bytes > kMostMediumBytes) {
    Require(bytes <= AvailableMemory(),
            "the encoder's input needs {} of memory, and {} is free. Take fewer pixels or frames", DescribeBytes(bytes),
            DescribeBytes(AvailableMemory()));
  }
  return {count, Array(kF32, {count, shape.features}), Array(kI32, {count, place::kCount})};
}

MediaPieces JoinPieces(const PieceShape& shape, std::span<const MediaPieces> parts, int64_t least) {
  int64_t count = 0;
  for (const MediaPieces& part : parts) count += part.count;
  count = std::max(count, least);
  const auto only_counted = [](const MediaPieces& part) { return part.count > 0 && part.values.count() == 0; };
  if (count == 0 || std::ranges::any_of(parts, only_counted)) return {count};
  if (parts.size() == 1 && parts[0].count == count) return parts[0];

  const MediaPieces joined = BlankPieces(shape, count);
  int64_t at = 0;
  int32_t groups = 0;
  for (const MediaPieces& part : parts) {
    if (part.count == 0) continue;
    std::ranges::copy(part.values.floats(), &joined.values.floats()[at * shape.features]);
    std::ranges::copy(part.places.ints(), &joined.places.ints()[at * place::kCount]);
    const int32_t before = groups;
    for (const int64_t end = at + part.count; at < end; ++at) {
      int32_t& group = joined.places.ints()[at * place::kCount + place::kGroup];
      if (group > 0) groups = group += before;
    }
  }
  return joined;
}

}  // namespace weft
