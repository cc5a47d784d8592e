#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

// Fields in the wire format of protocol buffers. A message is its fields, one after the other.
namespace weft::wire {

inline std::string Varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

// Little-endian.
template <class Unsigned>
std::string Fixed(Unsigned value) {
  std::string bytes(sizeof value, '\0');
  for (size_t i = 0; i < sizeof value; ++i) bytes[i] = static_cast<char>(value >> (8 * i));
  return bytes;
}

inline std::string Number(int field, int64_t value) { return Varint(field << 3) + Varint(value); }
inline std::string Double(int field, double x) { return Varint(field << 3 | 1) + Fixed(std::bit_cast<uint64_t>(x)); }
inline std::string Float(int field, float x) { return Varint(field << 3 | 5) + Fixed(std::bit_cast<uint32_t>(x)); }

inline std::string Bytes(int field, std::string_view bytes) {
  return (Varint(field << 3 | 2) + Varint(bytes.size())).append(bytes);
}

}  // namespace weft::wire
