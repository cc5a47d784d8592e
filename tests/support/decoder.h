#pragma once

#include <numeric>

#include "weft/inference/paged_model.h"
#include "weft/runtime/cpu/cpu_backend.h"

namespace weft {

// Feeds one sequence to a model with a cache. Its pages are small and in reverse order.
class Decoder {
 public:
  Decoder(const Config& config, const NamedArrays& weights, int64_t capacity,
          std::shared_ptr<Backend> backend = MakeCpuBackend(1)) {
    PlacedModel placed(config, weights, std::move(backend), ParseDType(config.dtype));
    PageLayout layout{.page_size = 5, .longest = capacity};
    for (const auto& [reach, bytes] : placed.PageBytes(layout.page_size)) {
      pages_[reach].resize(layout.pages[reach] = layout.columns());
      std::iota(pages_[reach].rbegin(), pages_[reach].rend(), 0);
    }
    model_ = std::make_unique<PagedModel>(std::move(placed), layout, 1);
  }

  // Appends tokens, and returns the logits for the one after them.
  std::vector<float> Feed(std::span<const int32_t> tokens) {
    tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
    const Stretch stretch{tokens_, std::ssize(tokens_) - std::ssize(tokens), std::ssize(tokens_) - 1, &pages_};
    std::vector<float> last;
    model_->Run({&stretch, 1},
                [&](int64_t, int64_t, std::span<const float> logits) { last.assign(logits.begin(), logits.end()); });
    return last;
  }

 private:
  PageTables pages_;
  std::unique_ptr<PagedModel> model_;
  std::vector<int32_t> tokens_;
};

}  // namespace weft
