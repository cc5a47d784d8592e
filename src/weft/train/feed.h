#pragma once

#include "weft/data/batch.h"
#include "weft/runtime/backend.h"
#include "weft/sharding/strategy.h"

namespace weft {

// How the rows of a batch are read: apart, along as many of the allowed axes as divide them.
Sharding RowSharding(const Config& config, const Strategy& strategy, const Type& column);

// The rows of a batch that this process's devices need, and their way to those devices.
class Feed {
 public:
  // `rows` are the mesh axes that cut the whole batch, whose columns have the types of `whole`.
  Feed(Backend& backend, const Mesh& mesh, const MeshAxes& rows, const Tensors& whole);

  Batch& batch() { return batch_; }
  const std::vector<Buffer>& buffers() const { return buffers_; }  // In the order of ArraysOf.

  // Copies the batch to the devices.
  void Send() const;

  // Copies its extras back from them.
  void Fetch() const;

 private:
  Batch batch_;
  std::vector<Buffer> buffers_;
  std::vector<std::vector<Array>> parts_;  // Of each column, for each local device.
};

}  // namespace weft
