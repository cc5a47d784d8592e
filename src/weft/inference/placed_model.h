#pragma once

#include "weft/config/media_shapes.h"
#include "weft/nn/paging.h"
#include "weft/runtime/backend.h"
#include "weft/sharding/strategy.h"

namespace weft {

// What each device runs in a step. Both functions take the weights last.
struct StepGraph {
  // From the tokens, their positions, previous tokens and sequences, each kind's table and pages, their adapters'
  // ranges of the rank, their marks if the model has an encoder, their features if wanted, and the cache, to the
  // tokens' hidden states and the cache.
  Function body;
  Function head;  // From some hidden states to their logits.
  std::vector<Reach> kinds;
  std::vector<Reach> pools;  // The kind of each part of the cache.
  Types whole_pools;
};

// The page is whole on every device, however the pool is cut.
struct PageGraph {
  Function read;   // From a page's number and the pool to the page.
  Function write;  // From a number, the page and the pool to the pool.
};

// A function, and what it takes after its inputs.
struct BoundGraph {
  Function function;
  std::vector<Buffer> weights;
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

  StepGraph Trace(const PageLayout& layout, int64_t tokens, int64_t sequences, int64_t logit_rows,
                  bool features = false) const;

  // From so many pieces' values and places to their slots.
  BoundGraph TraceEncoding(Sense sense, int64_t pieces) const;

  // For a pool of that type and of so many pages.
  PageGraph TracePage(const Type& whole, int64_t pages) const;

  // Of the weights, if they came as arrays, and of the keys that bear on what the cache holds.
  uint64_t Fingerprint() const;

 private:
  struct Traced;
  PlacedModel(Config config, std::shared_ptr<Backend> backend, DType cache_dtype, bool shares_mesh = false);
  Weights WeightsInOrder() const;
  Traced TraceWhole(Paging& paging, int64_t logit_rows, bool features = false) const;
  Buffer Place(const Weight& weight) const;
  Sharding ShardingOf(const Type& type) const;

  Config config_;
  NamedArrays arrays_;
  std::shared_ptr<Backend> backend_;
  Strategy strategy_;
  PageFormat format_;
  std::vector<Buffer> buffers_;
  std::map<std::string, Buffer> encoder_buffers_;
};

}  // namespace weft
