#include "weft/data/formats/highway_hash.h"

#include <bit>
#include <cstring>

namespace weft {
namespace {

using Lanes = std::array<uint64_t, 4>;
using Packet = std::array<char, sizeof(Lanes)>;

// Adds a shuffle of the bytes of each pair of lanes, which spreads the well-mixed middle bytes of the products.
void AddZipped(const Lanes& from, Lanes& to) {
  static constexpr std::array<uint8_t, 16> kOrder{3, 12, 2, 5, 14, 1, 15, 0, 11, 4, 10, 13, 9, 6, 8, 7};
#pragma GCC unroll 32
  for (size_t i = 0; i < sizeof(Lanes); ++i) {
    const size_t source = i / 16 * 16 + kOrder[i % 16];
    to[i / 8] += (from[source / 8] >> 8 * (source % 8) & 0xff) << 8 * (i % 8);
  }
}

struct State {
  void Mix(const Lanes& packet) {
    for (size_t i = 0; i < packet.size(); ++i) {
      v1[i] += mul0[i] + packet[i];
      mul0[i] ^= (v1[i] & UINT32_MAX) * (v0[i] >> 32);
      v0[i] += mul1[i];
      mul1[i] ^= (v0[i] & UINT32_MAX) * (v1[i] >> 32);
    }
    AddZipped(v1, v0);
    AddZipped(v0, v1);
  }

  // For the last 1 to 31 bytes.
  void MixTail(std::string_view tail) {
    const size_t size = tail.size();
    for (uint64_t& lane : v0) lane += size << 32 | size;
    auto halves = std::bit_cast<std::array<uint32_t, 8>>(v1);
    for (uint32_t& half : halves) half = std::rotl(half, static_cast<int>(size));
    v1 = std::bit_cast<Lanes>(halves);
    Packet packet{};
    const std::string_view odd = tail.substr(tail.copy(packet.data(), size / 4 * 4));
    if (size >= 16) {
      tail.copy(&packet[28], 4, size - 4);
    } else if (!odd.empty()) {
      packet[16] = odd.front();
      packet[17] = odd[odd.size() / 2];
      packet[18] = odd.back();
    }
    Mix(std::bit_cast<Lanes>(packet));
  }

  Lanes mul0{0xdbe6d5d5fe4cce2f, 0xa4093822299f31d0, 0x13198a2e03707344, 0x243f6a8885a308d3};
  Lanes mul1{0x3bd39e10cb0ef593, 0xc0acf169b5f18a8c, 0xbe5466cf34e90c6c, 0x452821e638d01377};
  Lanes v0 = mul0;
  Lanes v1 = mul1;
};

}  // namespace

uint64_t HighwayHash(const Lanes& key, std::string_view bytes) {
  State state;
  for (size_t i = 0; i < key.size(); ++i) {
    state.v0[i] ^= key[i];
    state.v1[i] ^= std::rotl(key[i], 32);
  }
  Lanes packet;
  for (; bytes.size() >= sizeof(packet); bytes.remove_prefix(sizeof(packet))) {
    std::memcpy(packet.data(), bytes.data(), sizeof(packet));
    state.Mix(packet);
  }
  if (!bytes.empty()) state.MixTail(bytes);
  for (int round = 0; round < 4; ++round) {
    for (size_t i = 0; i < packet.size(); ++i) packet[i] = std::rotl(state.v0[i ^ 2], 32);
    state.Mix(packet);
  }
  return state.v0[0] + state.v1[0] + state.mul0[0] + state.mul1[0];
}

}  // namespace weft
