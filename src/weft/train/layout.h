#pragma once

#include "weft/nn/weights.h"
#include "weft/runtime/backend.h"
#include "weft/sharding/strategy.h"

// Where the arrays that training changes lie on the mesh.
namespace weft {

struct StateArray {
  // Under DiLoCo each replica has its own. They are stored one after another along axis 0.
  // A checkpoint keeps a reference model with the optimizer's state, and no teacher.
  enum class Role : uint8_t { kWeight, kOptimizer, kOfEachReplica, kReference, kTeacher };

  // A shard of zeros for each device of this process.
  std::vector<Array> Zeros(const Mesh& mesh, const Devices& devices) const;

  // What the devices of this process hold of it, given a shard for each.
  Pieces Gather(const Mesh& mesh, const Devices& devices, const std::vector<Array>& shards) const;

  std::string name;
  Role role;
  Type type;
  Sharding sharding;
  Memory memory;
};

Sharding WeightSharding(const Strategy& strategy, const Weight& weight);

// That of a weight's gradient and slots: cut over the data axis too, if the config asks and a dimension divides.
Sharding UpdateSharding(const Config& config, const Strategy& strategy, const Weight& weight);

// That with as many axes as divide the layers moved onto them, so that devices share out whole matrices.
Sharding ByLayers(const Config& config, const Strategy& strategy, const Weight& weight);

// Fails if more than sharding_tolerance of the parameters are whole along an axis that is there to cut them.
void CheckSpread(const Config& config, const Strategy& strategy, const Weights& weights);

// What debug_sharding shows: each weight's shape, logical axes and mesh axes.
std::string DescribeShardings(const Config& config, const Weights& weights);

}  // namespace weft
