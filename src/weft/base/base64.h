#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// RFC 4648. It is inline for the sake of Arrow's module.
namespace weft {

constexpr std::string_view kBase64Digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

inline std::string ToBase64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '=');
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const size_t count = std::min<size_t>(bytes.size() - at, 3);
    uint32_t bits = 0;
    for (size_t i = 0; i < count; ++i) bits |= uint32_t{static_cast<uint8_t>(bytes[at + i])} << (16 - 8 * i);
    for (size_t i = 0; i <= count; ++i) text[at / 3 * 4 + i] = kBase64Digits[bits >> (18 - 6 * i) & 63];
  }
  return text;
}

// Nothing if it is not base64. Line breaks are passed over, and the padding may be missing.
inline std::optional<std::string> FromBase64(std::string_view text) {
  static constexpr auto kValues = [] {
    std::array<uint8_t, 256> values{};
    values.fill(64);
    for (uint8_t i = 0; i < 64; ++i) values[static_cast<uint8_t>(kBase64Digits[i])] = i;
    return values;
  }();
  std::string bytes;
  bytes.reserve(text.size() / 4 * 3);
  uint32_t bits = 0;
  int count = 0;
  for (const char letter : text.substr(0, text.find_last_not_of("=\r\n") + 1)) {
    if (letter == '\r' || letter == '\n') continue;
    const uint8_t value = kValues[static_cast<uint8_t>(letter)];
    if (value == 64) return std::nullopt;
    bits = bits << 6 | value;
    count += 6;
    if (count < 8) continue;
    count -= 8;
    bytes += static_cast<char>(bits >> count);
  }
  if (count == 6) return std::nullopt;
  return bytes;
}

// The bytes of a URL such as data:image/png;base64,iVBOR. Nothing if it is no such URL.
inline std::optional<std::string> FromDataUrl(std::string_view url) {
  const size_t comma = url.find(',');
  if (!url.starts_with("data:") || comma == url.npos || !url.substr(0, comma).ends_with(";base64")) return std::nullopt;
  return FromBase64(url.substr(comma + 1));
}

}  // namespace weft
