#include "weft/media/ffmpeg.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <memory>
#include <optional>
#include <ranges>

#include "weft/base/error.h"
#include "weft/base/find_program.h"
#include "weft/base/process.h"

namespace weft {
namespace {

constexpr int64_t kMostFilmFrames = 1 << 19;  // Nearly five hours, at 30 a second.

std::string FindFfmpeg() {
  if (const std::optional<Path> program = FindProgram("ffmpeg")) return *program;
  Fail(
      "it needs the ffmpeg program, which is not on the PATH. Install it, or convert the file: a video to a folder of "
      "images, and a sound to WAV, FLAC, Ogg or MP3");
}

// One run, and what it writes.
class Ffmpeg {
 public:
  Ffmpeg(const Path& file, const Strings& options) {
    Require(!IsUrl(file) && IsFile(file), "ffmpeg is given only files on a disk");
    Strings arguments{FindFfmpeg(), "-nostdin", "-loglevel", "error", "-xerror"};
    // A name or a playlist could otherwise lead it to the network.
    arguments.insert(arguments.end(), {"-protocol_whitelist", "file", "-max_pixels", std::to_string(kMostImagePixels),
                                       "-i", "file:" + std::filesystem::absolute(file).string()});
    arguments.insert(arguments.end(), options.begin(), options.end());
    arguments.emplace_back("pipe:1");

    std::array<int, 2> ends{};
    Require(pipe(ends.data()) == 0, "cannot make a pipe for ffmpeg: {}", std::strerror(errno));
    for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
    output_.reset(fdopen(ends[0], "r"));
    const Stream writing(fdopen(ends[1], "w"));
    const Stream nothing(std::fopen("/dev/null", "re"));
    complaints_.reset(std::tmpfile());
    Require(output_ && writing && nothing && complaints_, "cannot open the streams of ffmpeg: {}",
            std::strerror(errno));
    process_.emplace(std::move(arguments), fileno(nothing.get()), ends[1], fileno(complaints_.get()));
  }

  // Whether it filled `into`.
  bool Read(std::span<uint8_t> into) { return std::fread(into.data(), 1, into.size(), output_.get()) == into.size(); }

  std::string ReadRest() {
    std::string text;
    std::array<char, 1 << 14> block{};
    while (const size_t count = std::fread(block.data(), 1, block.size(), output_.get())) {
      text.append(block.data(), count);
      Require(std::ssize(text) <= kMostMediumBytes, "it decodes to more than {} bytes", kMostMediumBytes);
    }
    return text;
  }

  // Of a file that is cut short it only complains, and ends well.
  void RequireSuccess(std::string_view wanted) {
    const int status = process_->Wait();
    std::array<char, 256> line{};
    std::fseek(complaints_.get(), 0, SEEK_SET);
    const bool complained = std::fgets(line.data(), line.size(), complaints_.get()) != nullptr;
    if (status == 0 && !complained) return;
    std::string_view complaint(line.data(), std::strcspn(line.data(), "\r\n"));
    if (complaint.starts_with('[')) complaint.remove_prefix(std::min(complaint.find("] ") + 2, complaint.size()));
    Fail("ffmpeg could not read {} from it ({}). If it has one, encode it anew; ffmpeg must be 5.1 or later", wanted,
         complained ? std::string(complaint) : fmt::format("status {}", status));
  }

 private:
  struct Closer {
    void operator()(std::FILE* stream) const { std::fclose(stream); }
  };
  using Stream = std::unique_ptr<std::FILE, Closer>;

  Stream output_, complaints_;
  std::optional<Process> process_;
};

// In halves, since ffmpeg limits an expression's depth.
std::string IsAnyFrameOf(std::span<const int64_t> indices) {
  if (indices.size() == 1) return fmt::format("eq(n,{})", indices[0]);
  const size_t half = indices.size() / 2;
  return fmt::format("({}+{})", IsAnyFrameOf(indices.first(half)), IsAnyFrameOf(indices.subspan(half)));
}

void ReadFilm(const Path& file, ImageSize size, std::span<const int64_t> indices, const Video::Sink& sink) {
  const std::string filters = fmt::format("select='{}',scale={}:{}", IsAnyFrameOf(indices), size.width, size.height);
  Ffmpeg ffmpeg(file, {"-map", "0:V:0", "-fps_mode", "passthrough", "-vf", filters, "-frames:v",
                       std::to_string(indices.size()), "-pix_fmt", "rgb24", "-f", "rawvideo"});
  Image frame(size);
  for (const int64_t index : indices) {
    Require(ffmpeg.Read(frame.pixels), "ffmpeg did not give its frame {}", index);
    sink(frame);
  }
}

}  // namespace

// A container's own count of frames may be absent or wrong, so ffmpeg decodes them and lists one on each line.
Video OpenWithFfmpeg(const Path& file) {
  Ffmpeg ffmpeg(file, {"-map", "0:V:0", "-fps_mode", "passthrough", "-frames:v", std::to_string(kMostFilmFrames + 1),
                       "-f", "framecrc"});
  const std::string listing = ffmpeg.ReadRest();
  ffmpeg.RequireSuccess("a video");

  Video video;
  double numerator = 0, denominator = 0, first = 0, last = 0;
  for (const auto part : std::views::split(listing, '\n')) {
    const std::string line(part.begin(), part.end());
    // NOLINTBEGIN(bugprone-unchecked-string-to-number-conversion): what they give is checked below.
    std::sscanf(line.c_str(), "#tb 0: %lf/%lf", &numerator, &denominator);
    std::sscanf(line.c_str(), "#dimensions 0: %" SCNd64 "x%" SCNd64, &video.size.width, &video.size.height);
    if (std::sscanf(line.c_str(), "0, %*f, %lf", &last) == 1 && video.frames++ == 0) first = last;
    // NOLINTEND(bugprone-unchecked-string-to-number-conversion)
  }
  Require(video.frames > 0 && numerator > 0 && denominator > 0, "ffmpeg found no frames in it");
  Require(video.frames <= kMostFilmFrames, "it has more than {} frames. Cut it", kMostFilmFrames);
  video.size = Image(video.size, Detail::kCounted).size;
  video.rate = denominator / numerator * (last > first ? static_cast<double>(video.frames - 1) / (last - first) : 1);
  video.read = std::bind_front(ReadFilm, file, video.size);
  return video;
}

std::string SoundWithFfmpeg(const Path& file, double most_seconds) {
  // Unlike WAV, AU need not begin with its length.
  Ffmpeg ffmpeg(file, {"-map", "0:a:0", "-t", fmt::format("{:.3f}", most_seconds), "-c:a", "pcm_f32be", "-f", "au"});
  std::string bytes = ffmpeg.ReadRest();
  ffmpeg.RequireSuccess("a sound track");
  return bytes;
}

}  // namespace weft
