#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

// The mean of a file's channels, at `rate` samples a second. It stops soon after `most_seconds`. False if libsndfile
// does not know the bytes. Call it through DecodeSound.
extern "C" bool WeftDecodeSound(std::string_view bytes, int64_t rate, double most_seconds, std::vector<float>& samples);
