#pragma once

#include <optional>

#include "weft/graph/ops/rope.h"

namespace weft {

// Lengthens a model's context by slowing the pairs that turn few times in the length that it was first trained on.
struct RotaryScaling {
  enum class Kind : uint8_t { kLlama3, kYarn };  // arXiv:2407.21783, arXiv:2309.00071
  Kind kind;
  double factor;
  int64_t original_length;
  double slow_turns, fast_turns;  // Pairs below the first are slowed by the whole factor, and above the second not.
  bool whole_pairs = false;       // YaRN rounds those bounds outward.
  double gain = 1;                // On what is rotated.
};

// Rotary position embedding (arXiv:2104.09864).
struct RotaryOptions {
  int64_t size = 0;  // How many of a head's elements rotate.
  double min_timescale = 1;
  double max_timescale = 10000;
  double stretch = 1;
  std::optional<RotaryScaling> scaling;
  bool interleaved = false;
  double turning = 1;  // The share of those pairs, the fastest, that do turn (arXiv:2410.06205).

  // Where positions have several axes, how many pairs each has. They are dealt out in turn, and the first gets the rest
  // (arXiv:2511.21631).
  std::vector<int64_t> sections;
};

// The angles stay in float32 whatever the model's dtype. `shifts`, if any, have a last axis for the sections.
Rotation Rotary(const Tensor& positions, const RotaryOptions& options, const Tensor& shifts = {});

}  // namespace weft
