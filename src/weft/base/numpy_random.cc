#include "weft/base/numpy_random.h"

#include <array>
#include <bit>

namespace weft {
namespace {

uint32_t Folded(uint32_t x) { return x ^ (x >> 16); }

// A hash whose key changes with each use.
auto Hasher(uint32_t key, uint32_t factor) {
  return [=](uint32_t x) mutable {
    x ^= key;
    key *= factor;
    return Folded(x * key);
  };
}

// SeedSequence(seed).generate_state(4, uint64)
std::array<uint64_t, 4> Expand(uint64_t seed) {
  auto hash = Hasher(0x43b0d7e5, 0x931e8875);
  std::array pool{hash(static_cast<uint32_t>(seed)), hash(static_cast<uint32_t>(seed >> 32)), hash(0), hash(0)};
  for (const uint32_t& from : pool) {
    for (uint32_t& to : pool) {
      if (&to != &from) to = Folded(0xca01f9dd * to - 0x4973f715 * hash(from));
    }
  }
  auto draw = Hasher(0x8b51f9dd, 0x58f38ded);
  std::array<uint64_t, 4> words{};
  for (int half = 0; half < 8; ++half) words[half / 2] |= uint64_t{draw(pool[half % 4])} << half % 2 * 32;
  return words;
}

}  // namespace

NumpyRandom::NumpyRandom(uint64_t seed) {
  const std::array words = Expand(seed);
  increment_ = (Wide{words[2]} << 64 | words[3]) << 1 | 1;
  state_ = increment_ + (Wide{words[0]} << 64 | words[1]);
  Next();
}

// PCG64.
uint64_t NumpyRandom::Next() {
  state_ = state_ * (Wide{0x2360ed051fc65da4} << 64 | 0x4385df649fccf645) + increment_;
  return std::rotr(static_cast<uint64_t>(state_ >> 64 ^ state_), static_cast<int>(state_ >> 122));
}

// Lemire's method (arXiv:1805.10941).
uint64_t NumpyRandom::Below(uint64_t bound) {
  while (true) {
    const Wide scaled = Wide{Next()} * bound;
    if (static_cast<uint64_t>(scaled) >= -bound % bound) return static_cast<uint64_t>(scaled >> 64);
  }
}

}  // namespace weft
