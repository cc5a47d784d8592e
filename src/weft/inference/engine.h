#pragma once

#include <memory>

#include "weft/inference/request.h"
#include "weft/pretrained/pretrained.h"
#include "weft/runtime/op_time.h"

namespace weft {

struct EngineStats {
  int64_t running = 0;
  int64_t waiting = 0;

  // Pages, of which these three are all. Cached ones hold a prefix that no request uses now, and yield to any need.
  int64_t used_pages = 0;
  int64_t cached_pages = 0;
  int64_t free_pages = 0;

  // Since the start.
  int64_t steps = 0;
  int64_t prompt_tokens = 0;
  int64_t cached_prompt_tokens = 0;
  int64_t generated_tokens = 0;
  int64_t preemptions = 0;
  int64_t drafted_tokens = 0;
  int64_t accepted_tokens = 0;
};

// Generates for many requests at once. What a request gets does not depend on the others.
// It is for one thread at a time, but for the members marked as constant, which any thread may call.
class Engine {
 public:
  virtual ~Engine() = default;

  virtual const Tokenizer& tokenizer() const = 0;  // Constant.
  virtual int64_t max_length() const = 0;          // Constant. The most tokens that the model reads for a request.
  virtual std::vector<ServedAdapter> adapters() const { return {}; }  // Constant.

  // Throws a UsageError that says what is wrong with a request, if anything is. Constant.
  virtual void Check(const EngineRequest& request) const = 0;

  // Checks and queues a request, and returns its number. Requests start in this order.
  virtual int64_t Add(EngineRequest request) = 0;

  // Drops a request, which gets no more outputs. One that is over is left alone.
  virtual void Cancel(int64_t request) = 0;

  // Drops all requests and all that is cached, as it must when the weights have changed under it.
  virtual void Reset() = 0;

  // Runs the model once, over the next tokens of all running requests. Each has at most one output.
  virtual std::vector<EngineOutput> Step() = 0;

  virtual bool idle() const = 0;
  virtual EngineStats stats() const = 0;

  // The same for two engines only if one can go on from the other's Prefill. It reads all the weights.
  virtual uint64_t Fingerprint() const { return 0; }

  // The model's time by operation so far. A label comes once for each size of step.
  virtual std::vector<OpTime> Profile() const { return {}; }
};

// Loads a model, and the config's draft model, on the config's back end and mesh. The context is max_target_length.
std::unique_ptr<Engine> OpenEngine(Config config, const Pretrained& model);
std::unique_ptr<Engine> OpenEngine(Config config, const Pretrained& model, Tokenizer tokenizer);

// A request with no prompt, as the config's decoding keys describe it.
EngineRequest RequestOf(const Config& config);

}  // namespace weft
