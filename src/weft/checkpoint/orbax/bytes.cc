#include "weft/checkpoint/orbax/bytes.h"

#include <crc32c/crc32c.h>

#include <algorithm>
#include <memory>

#include "weft/base/decompressor.h"
#include "weft/base/error.h"

namespace weft::orbax {
namespace {

constexpr size_t kChecksumBytes = 4;

}  // namespace

std::string ChecksumOf(std::string_view bytes) {
  const uint32_t checksum = crc32c::Crc32c(bytes.data(), bytes.size());
  std::string text;
  for (size_t i = 0; i < kChecksumBytes; ++i) text += static_cast<char>(checksum >> (8 * i));
  return text;
}

std::string_view WithoutChecksum(std::string_view bytes) {
  Require(bytes.size() >= kChecksumBytes, "it ends too early");
  const std::string_view body = bytes.substr(0, bytes.size() - kChecksumBytes);
  Require(bytes.ends_with(ChecksumOf(body)), "its checksum is wrong");
  return body;
}

// The result grows with what comes out, since the size that a frame declares may be absent or false.
std::string Unzstd(std::string_view bytes, int64_t limit) {
  const std::unique_ptr<Decompressor> zstd = Decompressor::ForZstd();
  const auto most = static_cast<size_t>(limit) + 1;
  std::string result;
  size_t size = 0;
  while (!zstd->whole() || !bytes.empty()) {
    if (size == result.size()) result.resize(std::min(2 * std::max(size, bytes.size()) + 256, most));
    size += zstd->Unpack(bytes, std::span(result).subspan(size));
    Require(size < most, "it holds more than {} bytes", limit);
    Require(zstd->whole() || !bytes.empty() || size == result.size(), "it ends too early");
  }
  result.resize(size);
  return result;
}

}  // namespace weft::orbax
