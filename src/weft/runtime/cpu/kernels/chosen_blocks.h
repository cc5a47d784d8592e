#pragma once

#include <algorithm>
#include <cstdint>

namespace weft::cpu {

// One query's row of KeyRange::chosen, over some keys of its range.
struct ChosenBlocks {
  bool Any() const {
    return begin < end &&
           std::any_of(chosen + BlockOf(begin), chosen + BlockOf(end - 1) + 1, [](int32_t x) { return x != 0; });
  }

  // Visits each key that is not chosen.
  template <class Visit>
  void ForOthers(const Visit& visit) const {
    const int64_t offset = first % block;
    for (int64_t key = begin, n = BlockOf(begin); key < end; ++n) {
      const int64_t stop = std::min(offset + (n + 1) * block, end);
      for (; chosen[n] == 0 && key < stop; ++key) visit(key);
      key = stop;
    }
  }

  int64_t BlockOf(int64_t key) const { return (key - first % block) / block; }

  const int32_t* chosen;
  int64_t block, first;
  int64_t begin, end;  // Those keys.
};

}  // namespace weft::cpu
