#pragma once

#include <span>

#include "weft/media/medium.h"

namespace weft {

// In samples: a frame of the spectrogram, and the step from one to the next.
constexpr int64_t kMelWindow = 400, kMelHop = 160;

// A little more than max_sample_len_for_audio allows, so that what is cut there is still seen to be too long.
double SecondsToDecode(const Config& config);

// Gives the medium the chunks of the sound's log-mel spectrogram, as Whisper has it (arXiv:2212.04356).
void Hear(const Config& config, std::span<const float> samples, Detail detail, Medium& medium);

}  // namespace weft
