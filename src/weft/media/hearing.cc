#include "weft/media/hearing.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "weft/base/error.h"
#include "weft/media/sound.h"

namespace weft {
namespace {

constexpr int64_t kBins = kMelWindow / 2 + 1;
constexpr int64_t kWaves = 416;  // A cosine and a sine for each bin, rounded up to whole vectors.
constexpr double kFramesPerSecond = static_cast<double>(kSampleRate) / kMelHop;

using Waves = std::array<float, kWaves>;

// For each sample of a frame, the waves there under a Hann window. At this size no fast transform is needed.
std::vector<Waves> WindowedWaves() {
  constexpr double kTurn = 2 * std::numbers::pi / kMelWindow;
  std::vector<Waves> waves(kMelWindow);
  for (int64_t i = 0; i < kMelWindow; ++i) {
    const double window = 0.5 - 0.5 * std::cos(kTurn * static_cast<double>(i));
    for (int64_t bin = 0; bin < kBins; ++bin) {
      const double angle = kTurn * static_cast<double>(i * bin);
      waves[i][2 * bin] = static_cast<float>(window * std::cos(angle));
      waves[i][2 * bin + 1] = static_cast<float>(window * std::sin(angle));
    }
  }
  return waves;
}

// A triangle of unit area over some bins.
struct MelBand {
  int64_t first = 0;
  std::vector<double> weights;
};

// On Slaney's scale, which is linear up to 1000 Hz, or 15 mels, and logarithmic above.
std::vector<MelBand> MelBands(int64_t count) {
  const double growth = std::log(6.4) / 27;
  const double top = 15 + std::log(kSampleRate / 2000.0) / growth;
  const auto edge = [&](int64_t i) {
    const double mels = top * static_cast<double>(i) / static_cast<double>(count + 1);
    return mels < 15 ? mels * 1000 / 15 : 1000 * std::exp(growth * (mels - 15));
  };
  std::vector<MelBand> bands(count);
  for (int64_t i = 0; i < count; ++i) {
    const double low = edge(i), middle = edge(i + 1), high = edge(i + 2);
    for (int64_t bin = 0; bin < kBins; ++bin) {
      const double hertz = static_cast<double>(bin * kSampleRate) / kMelWindow;
      if (hertz <= low) bands[i].first = bin + 1;
      if (hertz <= low || hertz >= high) continue;
      const double height = std::min((hertz - low) / (middle - low), (high - hertz) / (high - middle));
      bands[i].weights.push_back(height * 2 / (high - low));
    }
  }
  return bands;
}

// Of the frame around a sample. The sound is mirrored at its ends.
Waves Spectrum(std::span<const float> samples, int64_t centre) {
  static const std::vector<Waves> table = WindowedWaves();
  const int64_t last = std::ssize(samples) - 1;
  Waves sums{};
  for (int64_t i = 0; i < kMelWindow; ++i) {
    const float sample = samples[last - std::abs(last - std::abs(centre + i - kMelWindow / 2))];
    const Waves& waves = table[i];
    for (int64_t j = 0; j < kWaves; ++j) sums[j] += sample * waves[j];
  }
  return sums;
}

// `into` is [frames, bands].
void LogMel(std::span<const float> samples, int64_t band_count, std::span<float> into) {
  const std::vector<MelBand> bands = MelBands(band_count);
  auto out = into.begin();
  for (int64_t centre = 0; out != into.end(); centre += kMelHop) {
    const Waves spectrum = Spectrum(samples, centre);
    for (const MelBand& band : bands) {
      double power = 0;
      for (int64_t i = 0; i < std::ssize(band.weights); ++i) {
        const double real = spectrum[2 * (band.first + i)], imaginary = spectrum[2 * (band.first + i) + 1];
        power += band.weights[i] * (real * real + imaginary * imaginary);
      }
      *out++ = static_cast<float>(std::log10(std::max(power, 1e-10)));
    }
  }
  const float floor = std::ranges::max(into) - 8;
  for (float& value : into) value = (std::max(value, floor) + 4) / 4;
}

}  // namespace

double SecondsToDecode(const Config& c) {
  return static_cast<double>(c.max_sample_len_for_audio) / kFramesPerSecond + 1;
}

void Hear(const Config& c, std::span<const float> samples, Detail detail, Medium& medium) {
  const int64_t frames = std::ssize(samples) / kMelHop;
  Require(std::ssize(samples) > kMelWindow / 2, "its sound lasts less than 13 ms");
  Require(frames <= c.max_sample_len_for_audio,
          "its sound lasts more than {} seconds. Cut it, or raise max_sample_len_for_audio from {}",
          static_cast<double>(c.max_sample_len_for_audio) / kFramesPerSecond, c.max_sample_len_for_audio);

  const int64_t chunk = 2 * c.n_window_for_audio;
  const int64_t stride = int64_t{1} << c.num_conv_layers_for_audio;
  const auto slots_of = [&](int64_t i) { return (std::min(chunk, frames - i * chunk) + stride - 1) / stride; };
  MediaPieces& pieces = medium.of(Sense::kAudio);
  pieces.count = (frames + chunk - 1) / chunk;
  for (int64_t i = 0; i < pieces.count; ++i) medium.sound_tokens += slots_of(i);
  if (detail == Detail::kCounted) return;

  pieces = BlankPieces(PieceShapeOf(c, Sense::kAudio), pieces.count);
  LogMel(samples, c.num_mel_bins_for_audio, pieces.values.floats().first(frames * c.num_mel_bins_for_audio));
  for (int64_t i = 0; i < pieces.count; ++i) {
    int32_t* at = &pieces.places.ints()[i * place::kCount];
    at[place::kGroup] = static_cast<int32_t>(1 + i / std::max<int64_t>(c.n_window_infer_for_audio / chunk, 1));
    at[place::kRows] = static_cast<int32_t>(slots_of(i));
    at[place::kColumns] = static_cast<int32_t>(std::min(frames, chunk));
  }
}

}  // namespace weft
