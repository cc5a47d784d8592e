#pragma once

#include "weft/nn/paging.h"
#include "weft/runtime/backend.h"
#include "weft/sharding/strategy.h"

namespace weft {

// What each device runs in a step. Both functions take the weights last.
struct StepGraph {
  // From the tokens, their positions, previous tokens and sequences, each kind's table and pages, their adapters'
  // ranges of the rank, and the cache, to the tokens' hidden states and the cache.
  Function body;
  Function head;  // From some hidden states to their logits.
  std::vector<Reach> kinds;
};

// A model for serving, with its weights on the devices of the config's mesh.
class PlacedModel {
 public:
  PlacedModel(Config config, NamedArrays weights, std::shared_ptr<Backend> backend, DType cache_dtype);

  // Over weights that are on the devices already, laid out by the config's rules, and that may change between steps.
  PlacedModel(const Config& config, const std::map<std::string, Buffer>& weights, std::shared_ptr<Backend> backend);

  const Config& config() const { return config_; }
  Backend& backend() const { return *backend_; }
  const std::vector<Buffer>& weights() const { return buffers_; }

  // What a page of each kind takes on a device.
  std::map<Reach, int64_t> PageBytes(int64_t page_size) const;

  StepGraph Trace(const PageLayout& layout, int64_t tokens, int64_t sequences, int64_t logit_rows) const;

 private:
  struct Traced;
  PlacedModel(Config config, std::shared_ptr<Backend> backend, DType cache_dtype, bool shares_mesh = false);
  Weights WeightsInOrder() const;
  Traced TraceWhole(Paging& paging, int64_t logit_rows) const;
  Sharding ShardingOf(const Type& type) const;

  Config config_;
  NamedArrays arrays_;
  std::shared_ptr<Backend> backend_;
  Strategy strategy_;
  PageFormat format_;
  std::vector<Buffer> buffers_;
};

}  // namespace weft
