#pragma once

#include <algorithm>
#include <numeric>
#include <span>

#include "weft/graph/tensor.h"
#include "weft/runtime/cpu/kernels/elements.h"

namespace weft::cpu {

// The choices of a routed product, sorted by their expert in a kernel's workspace. The dropped ones come last.
class SortedChoices {
 public:
  static int64_t Bytes(const Tensor& choices, int64_t experts) { return (2 * choices.count() + experts + 2) * 4; }

  SortedChoices(const Tensor& choices, const int32_t* ids, int64_t experts, std::byte* workspace)
      : k_(static_cast<int32_t>(choices.size(2))),
        order_(Ints(workspace)),
        tokens_(order_ + choices.count()),
        starts_(tokens_ + choices.count(), experts + 2) {
    const auto count = static_cast<int32_t>(choices.count());
    const auto start = [&](int32_t i) -> int32_t& {
      return starts_[ids[i] >= 0 && ids[i] < experts ? ids[i] : experts];
    };
    std::ranges::fill(starts_, 0);
    for (int32_t i = 0; i < count; ++i) ++start(i);
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for (int32_t i = count; i-- > 0;) order_[--start(i)] = i;
    std::transform(order_, order_ + count, tokens_, [&](int32_t choice) { return choice / k_; });
  }

  // The first place of each expert and of the dropped choices, and then the end.
  std::span<const int32_t> starts() const { return starts_; }

  // For each place, its row of a value [batch, length, k or 1, features].
  const int32_t* RowsOf(const Type& value) const { return value.shape[2] == k_ ? order_ : tokens_; }

 private:
  int32_t k_;
  int32_t *order_, *tokens_;
  std::span<int32_t> starts_;
};

}  // namespace weft::cpu
