#pragma once

#include <cstdint>
#include <span>

// Passes over a row of logits, in vectors.
namespace weft::cpu {

// The index of the first of the largest, or -1 if any is not finite.
int64_t FindLargest(std::span<const float> logits);

// The sum of e^(factor (logit - top)). Unless `terms` is null, it gets each of them.
double SumExponentials(std::span<const float> logits, float top, float factor, float* terms);

}  // namespace weft::cpu
