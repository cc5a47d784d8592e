#include "weft/media/video.h"

#include <algorithm>
#include <map>

#include "weft/base/error.h"
#include "weft/base/glob.h"
#include "weft/config/words.h"
#include "weft/media/ffmpeg.h"
#include "weft/media/formats/formats.h"

namespace weft {
namespace {

// So that frame9 comes before frame10.
std::string WithNumbersPadded(std::string name) {
  constexpr size_t kDigits = 20;
  constexpr std::string_view kNumerals = "0123456789";
  for (size_t at = name.find_first_of(kNumerals); at != name.npos;) {
    const size_t length = std::min(name.find_first_not_of(kNumerals, at), name.size()) - at;
    name.insert(at, kDigits - std::min(length, kDigits), '0');
    at = name.find_first_of(kNumerals, at + std::max(length, kDigits));
  }
  return name;
}

Image ReadFrame(const Path& file, Detail detail) try {
  return DecodeImage(ReadFile(file, kMostMediumBytes), detail);
} catch (const Error& error) {
  Fail("in {}, {}", file.string(), error.what());
}

Video OpenImages(const std::vector<FileInfo>& entries) {
  std::multimap<std::string, Path> ordered;
  for (const FileInfo& entry : entries) {
    if (IsHidden(entry.path) || !Contains(".jpg|.jpeg|.png|.webp|.gif", Lower(entry.path.extension().string())))
      continue;
    ordered.emplace(WithNumbersPadded(Lower(entry.path.string())), entry.path);
  }
  Require(!ordered.empty(), "there is no .jpg, .jpeg, .png, .webp or .gif file there");
  std::vector<Path> files;
  for (const auto& [key, file] : ordered) files.push_back(file);
  const ImageSize size = ReadFrame(files[0], Detail::kCounted).size;
  const auto read = [files, size](std::span<const int64_t> indices, const Video::Sink& sink) {
    for (const int64_t index : indices) {
      const Image frame = ReadFrame(files[index], Detail::kWhole);
      Require(frame.size == size, "{} is {} by {} pixels, and the first frame {} by {}. Give them one size",
              files[index].string(), frame.size.width, frame.size.height, size.width, size.height);
      sink(frame);
    }
  };
  return {.size = size, .frames = std::ssize(files), .read = read};
}

bool IsGifFile(const Path& path) {
  std::string head(4, '\0');
  File(path, File::Mode::kRead).ReadAt(0, std::as_writable_bytes(std::span(head)));
  return IsGif(head);
}

}  // namespace

Video OpenVideo(const Path& path) {
  const FileInfo there = Inspect(path);
  if (there.is_folder()) return OpenImages(ListFolder(path));
  if (!there.exists() && HasWildcard(path.native())) return OpenImages(Matches(path.native()));
  return IsGifFile(path) ? OpenGif(ReadFile(path, kMostMediumBytes)) : OpenWithFfmpeg(path);
}

}  // namespace weft
