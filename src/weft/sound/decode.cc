#include "weft/sound/decode.h"

#include <sndfile.h>
#include <soxr.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <span>

#include "weft/base/error.h"

namespace weft {
namespace {

constexpr int kLeastRate = 1000, kMostRate = 768000;
constexpr float kLoudest = 1e6;  // Full scale is 1, but some programs write floats on the scale of 16 bits.

// Bytes, as a file for libsndfile.
struct SoundBytes {
  static SoundBytes& Of(void* self) { return *static_cast<SoundBytes*>(self); }
  static sf_count_t Length(void* self) { return std::ssize(Of(self).bytes); }
  static sf_count_t Tell(void* self) { return Of(self).at; }

  static sf_count_t Seek(sf_count_t offset, int whence, void* self) {
    const sf_count_t from = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? Tell(self) : Length(self);
    return Of(self).at = from + std::clamp(offset, -from, Length(self) - from);
  }

  static sf_count_t Read(void* into, sf_count_t count, void* self) {
    SoundBytes& file = Of(self);
    const auto given =
        static_cast<sf_count_t>(file.bytes.copy(static_cast<char*>(into), std::max<sf_count_t>(count, 0), file.at));
    file.at += given;
    return given;
  }

  std::string_view bytes;
  sf_count_t at = 0;
};

// As librosa does it for transformers.
std::vector<float> Resampled(std::span<const float> samples, int64_t from, int64_t to) {
  std::vector<float> result((std::ssize(samples) * to + from - 1) / from);
  const soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
  const soxr_error_t fault =
      soxr_oneshot(static_cast<double>(from), static_cast<double>(to), 1, samples.data(), samples.size(), nullptr,
                   result.data(), result.size(), nullptr, nullptr, &quality, nullptr);
  if (fault != nullptr) Fail("it cannot be resampled ({})", fault);
  return result;
}

bool Decode(std::string_view bytes, int64_t rate, double most_seconds, std::vector<float>& samples) {
  SoundBytes source{bytes};
  SF_VIRTUAL_IO io{SoundBytes::Length, SoundBytes::Seek, SoundBytes::Read, nullptr, SoundBytes::Tell};
  SF_INFO info{};
  const std::unique_ptr<SNDFILE, decltype(&sf_close)> file(sf_open_virtual(&io, SFM_READ, &info, &source), sf_close);
  if (file == nullptr) return false;
  Require(info.samplerate >= kLeastRate && info.samplerate <= kMostRate,
          "it has {} samples a second, and may have from {} to {}", info.samplerate, kLeastRate, kMostRate);

  constexpr int64_t kBlock = 1024;
  std::vector<float> block(kBlock * info.channels);
  while (static_cast<double>(samples.size()) <= most_seconds * info.samplerate) {
    const sf_count_t count = sf_readf_float(file.get(), block.data(), kBlock);
    if (sf_error(file.get()) != SF_ERR_NO_ERROR) Fail("it is damaged ({})", sf_strerror(file.get()));
    if (count <= 0) break;
    for (sf_count_t i = 0; i < count; ++i) {
      const float* channels = &block[i * info.channels];
      samples.push_back(std::accumulate(channels, channels + info.channels, 0.0F) / static_cast<float>(info.channels));
    }
  }
  Require(std::ranges::all_of(samples, [](float sample) { return std::abs(sample) <= kLoudest; }),
          "it has a sample that is not a number, or is far beyond full scale");
  if (info.samplerate != rate && !samples.empty()) samples = Resampled(samples, info.samplerate, rate);
  return true;
}

}  // namespace
}  // namespace weft

bool WeftDecodeSound(std::string_view bytes, int64_t rate, double most_seconds, std::vector<float>& samples) {
  return weft::Decode(bytes, rate, most_seconds, samples);
}
