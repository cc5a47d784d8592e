#include "weft/checkpoint/checksums.h"

#include <crc32c/crc32c.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

namespace weft {
namespace {

constexpr int64_t kBlock = Checksums::kBlockBytes;
constexpr size_t kDigits = 8;

uint32_t Crc(uint32_t before, std::span<const std::byte> bytes) {
  return crc32c::Extend(before, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
}

Path RequireSize(const Path& path, const std::optional<Checksums>& expected) {
  if (!expected) return path;
  const FileInfo found = Inspect(path);
  Require<Damaged>(found.is_file(), "{} is missing", path.string());
  Require<Damaged>(found.size == expected->bytes, "{} is damaged: it has {} bytes, and had {} when it was saved",
                   path.string(), found.size, expected->bytes);
  return path;
}

}  // namespace

Checksums Checksums::Of(std::string_view text) {
  Checksums sums;
  sums.Extend(std::as_bytes(std::span(text)));
  return sums;
}

Checksums Checksums::FromHex(int64_t bytes, std::string_view hex) {
  Require(bytes >= 0 && hex.size() == (static_cast<size_t>(bytes) + kBlock - 1) / kBlock * kDigits,
          "{} digits are not the checksums of {} bytes", hex.size(), bytes);
  Checksums sums{bytes};
  for (size_t at = 0; at < hex.size(); at += kDigits) {
    const char* const end = &hex[at] + kDigits;
    Require(std::from_chars(&hex[at], end, sums.blocks.emplace_back(), 16).ptr == end, "{:?} is not a checksum",
            hex.substr(at, kDigits));
  }
  return sums;
}

void Checksums::Extend(std::span<const std::byte> more) {
  while (!more.empty()) {
    if (bytes % kBlock == 0) blocks.push_back(0);
    const int64_t count = std::min<int64_t>(std::ssize(more), kBlock - bytes % kBlock);
    blocks.back() = Crc(blocks.back(), more.first(count));
    bytes += count;
    more = more.subspan(count);
  }
}

std::string Checksums::Hex() const { return fmt::format("{:08x}", fmt::join(blocks, "")); }

std::optional<Checksums> ChecksumsOf(const Path& file, const NamedChecksums& folder) {
  if (folder.empty()) return std::nullopt;
  const auto found = folder.find(file.filename());
  Require<Damaged>(found != folder.end(), "{} is not one of the files that were saved", file.string());
  return found->second;
}

CheckedFile::CheckedFile(const Path& path, std::optional<Checksums> expected)
    : expected_(std::move(expected)), file_(RequireSize(path, expected_), File::Mode::kRead) {}

void CheckedFile::Read(int64_t offset, std::span<std::byte> into) const {
  if (!expected_ && !IsUrl(path())) return ReadBlocks(offset, into);
  const int64_t window = IsUrl(path()) ? 8 * kBlock : kBlock;  // In a store, each read is a request.
  const int64_t end = expected_ ? expected_->bytes : size();
  Require(offset + std::ssize(into) <= end, "{} has only {} bytes", path().string(), end);
  while (!into.empty()) {
    int64_t count = std::min<int64_t>(std::ssize(into) / window, 8) * window;
    if (offset % kBlock == 0 && count > 0) {
      ReadBlocks(offset, into.first(count));
    } else {
      const std::scoped_lock lock(mutex_);
      if (offset < window_start_ || offset >= window_start_ + std::ssize(window_)) {
        std::vector<std::byte> blocks = std::exchange(window_, {});  // It stays empty if they are damaged.
        window_start_ = offset / kBlock * kBlock;
        blocks.resize(std::min(window, end - window_start_));
        ReadBlocks(window_start_, blocks);
        window_ = std::move(blocks);
      }
      count = std::min<int64_t>(std::ssize(into), window_start_ + std::ssize(window_) - offset);
      std::copy_n(&window_[offset - window_start_], count, into.data());
    }
    offset += count;
    into = into.subspan(count);
  }
}

void CheckedFile::ReadBlocks(int64_t offset, std::span<std::byte> into) const {
  Require(file_.ReadAt(offset, into) == std::ssize(into), "{} became shorter while it was read", path().string());
  for (int64_t at = 0; expected_ && at < std::ssize(into); at += kBlock) {
    const int64_t count = std::min<int64_t>(kBlock, std::ssize(into) - at);
    Require<Damaged>(Crc(0, into.subspan(at, count)) == expected_->blocks[(offset + at) / kBlock],
                     "{} is damaged: bytes {} to {} do not have the checksum that they were saved with",
                     path().string(), offset + at, offset + at + count - 1);
  }
}

}  // namespace weft
