#pragma once

#include "weft/sharding/strategy.h"

namespace weft {

// In a pipeline, time cuts the batch as a mesh axis would. No collective crosses this axis.
inline constexpr const char* kMicrobatchAxis = "microbatch";

// One device's view of the mesh, for tracing what it runs.
struct Seat {
  const Strategy& strategy;
  Tensor microbatch;  // In a pipeline, the one that this device is working on.

  int Size(const MeshAxes& axes) const { return strategy.mesh.Size(axes); }
  Group GroupOf(const MeshAxes& axes) const;
  Tensor Index(const MeshAxes& axes) const;  // An int32 scalar.
};

// A device's part of a value.
struct Shard {
  Tensor local;
  Sharding sharding;
};

// Its part under another sharding, by slices and collectives.
Tensor Reshard(const Seat& place, Shard shard, const Sharding& to);

}  // namespace weft
