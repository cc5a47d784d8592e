#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "weft/config/config.h"
#include "weft/eval/requests.h"
#include "weft/runtime/backend.h"

namespace weft {

// The answer to each request, in nats. Requests share rows as segments, and one compiled shape serves them all.
// `activity` labels the progress bar.
std::vector<double> LogLikelihoods(const Config& config, const NamedArrays& weights, Backend& backend,
                                   std::span<const Request> requests, std::string_view activity);

// float32 [tokens, vocabulary], for one text.
Array LogitsOf(Config config, const NamedArrays& weights, Backend& backend, std::span<const int32_t> tokens);

}  // namespace weft
