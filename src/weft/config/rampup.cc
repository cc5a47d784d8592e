#include "weft/config/rampup.h"

#include <algorithm>
#include <cmath>

namespace weft {
namespace {

int64_t RampStages(const Config& c) {
  return std::llround((c.per_device_batch_size - c.per_device_batch_size_start) / c.per_device_batch_size_increment);
}

}  // namespace

double RowsOfStage(const Config& c) {
  return static_cast<double>(c.global_rampup_samples) / static_cast<double>(RampStages(c));
}

int64_t RowsAt(const Config& c, int64_t full, int64_t step) {
  if (!c.enable_rampup_batch_size) return full;
  for (int64_t stage = 0; stage < RampStages(c); ++stage) {
    const double size = c.per_device_batch_size_start + static_cast<double>(stage) * c.per_device_batch_size_increment;
    const double rows = std::max(std::round(static_cast<double>(full) * size / c.per_device_batch_size), 1.0);
    step -= static_cast<int64_t>(std::ceil(RowsOfStage(c) / rows));
    if (step < 0) return static_cast<int64_t>(rows);
  }
  return full;
}

}  // namespace weft
