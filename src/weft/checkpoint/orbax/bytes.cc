#include "weft/checkpoint/orbax/bytes.h"

#include <crc32c/crc32c.h>
#include <zstd.h>

#include <algorithm>
#include <memory>

#include "weft/base/error.h"

namespace weft::orbax {
namespace {

constexpr size_t kChecksumBytes = 4;

}  // namespace

std::string_view Cursor::Take(uint64_t count) {
  Require(count <= rest_.size(), "it ends too early");
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

uint64_t Cursor::LittleEndian(int bytes) {
  uint64_t value = 0;
  for (int i = 0; i < bytes; ++i) value |= uint64_t{static_cast<uint8_t>(Take(1)[0])} << (8 * i);
  return value;
}

uint64_t Cursor::Varint() {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const uint64_t byte = LittleEndian(1);
    value |= (byte & 0x7f) << shift;
    if (byte < 0x80) return value;
  }
  Fail("a number in it is too long");
}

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
  const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  const auto most = static_cast<size_t>(limit) + 1;
  std::string result;
  ZSTD_inBuffer input{bytes.data(), bytes.size(), 0};
  ZSTD_outBuffer output{};
  for (size_t pending = 1; pending != 0 || input.pos < input.size;) {
    if (output.pos == output.size) {
      result.resize(std::min(2 * std::max(output.size, bytes.size()) + 256, most));
      output = {result.data(), result.size(), output.pos};
    }
    pending = ZSTD_decompressStream(context.get(), &output, &input);
    if (ZSTD_isError(pending) != 0) Fail("zstd cannot read it: {}", ZSTD_getErrorName(pending));
    Require(output.pos < most, "it holds more than {} bytes", limit);
    Require(pending == 0 || input.pos < input.size || output.pos == output.size, "it ends too early");
  }
  result.resize(output.pos);
  return result;
}

}  // namespace weft::orbax
