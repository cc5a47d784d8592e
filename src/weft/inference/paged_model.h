#pragma once

#include <functional>

#include "weft/inference/encoder_runner.h"
#include "weft/inference/page_mover.h"

namespace weft {

// One sequence's part in a step.
struct Stretch {
  std::span<const int32_t> tokens;  // The sequence, up to the stretch's end.
  int64_t begin = 0;                // Earlier tokens are in its pages, or join them in this step.
  int64_t first_scored = 0;         // The first position whose logits are wanted.
  const PageTables* pages = nullptr;
  int32_t first_rank = 0, end_rank = INT32_MAX;  // Its adapter's part, where several are served.
  const PromptMedia* media = nullptr;
};

// Runs a model over a KV cache in pages. It compiles a step of each size when that is first needed.
class PagedModel {
 public:
  PagedModel(PlacedModel model, PageLayout layout, int64_t most_sequences);

  const Config& config() const { return model_.config(); }
  const PlacedModel& placed() const { return model_; }
  std::span<PageMover> movers() { return movers_; }  // One for each pool.

  // Visits the logits of each wanted position in order. By then the stretches' tokens are no longer read.
  using Visit = std::function<void(int64_t stretch, int64_t position, std::span<const float> logits)>;
  void Run(std::span<const Stretch> stretches, const Visit& visit);

  std::vector<OpTime> Profile() const;

 private:
  struct Stage {
    // Returns the first result.
    Array Run();

    std::unique_ptr<Executable> executable;
    int devices = 0;
    std::vector<Array> inputs;  // The first arguments, on the host.
    std::vector<Buffer> arguments, results;
  };

  int64_t Bucket(int64_t count) const;
  Stage Compile(const Function& function, std::span<const Buffer> cache, std::string name) const;
  Stage& BodyFor(int64_t tokens, bool features);
  Stage& HeadFor(int64_t rows);
  void FillMedia(const Stretch& stretch, int64_t at, std::span<const Array> inputs);
  Array RunBody(std::span<const Stretch> stretches);

  PlacedModel model_;
  PageLayout layout_;
  int64_t most_sequences_;
  std::vector<Reach> kinds_;
  std::vector<Buffer> cache_;
  std::vector<PageMover> movers_;
  std::map<int64_t, Stage> bodies_, bodies_with_features_, heads_;
  EncoderRunner encoder_;
};

}  // namespace weft
