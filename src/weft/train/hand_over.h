#pragma once

#include "weft/train/layout.h"

// Weights on their way from one mesh to another, through the host.
namespace weft {

struct LaidWeights {
  Strategy strategy;
  std::shared_ptr<Backend> backend;
  std::vector<Buffer> buffers;  // One for each weight.
};

// Zeros, laid out as an engine reads them.
LaidWeights RoomFor(const Weights& weights, const Strategy& strategy, const std::shared_ptr<Backend>& backend);

// From a trainer's layout to such copies, a weight at a time. Every process calls it.
void HandOver(const Weights& weights, const LaidWeights& trained, std::span<const LaidWeights> copies);

}  // namespace weft
