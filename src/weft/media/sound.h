#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace weft {

constexpr int64_t kSampleRate = 16000;

// The mean of its channels, at kSampleRate. It stops soon after `most_seconds`. Nothing if libsndfile does not know the
// bytes.
std::optional<std::vector<float>> DecodeSound(std::string_view bytes, double most_seconds);

}  // namespace weft
