#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weft/base/error.h"
#include "weft/base/files.h"

namespace weft {

// Stored bytes are not those that were written. A read that fails is a plain Error, as the next may work.
class Damaged : public Error {
 public:
  using Error::Error;
};

// A file's size and the CRC-32C of each of its blocks, so that a part can be checked without the rest.
struct Checksums {
  static constexpr int64_t kBlockBytes = 1 << 20;

  static Checksums Of(std::string_view text);
  static Checksums FromHex(int64_t bytes, std::string_view hex);

  void Extend(std::span<const std::byte> more);
  std::string Hex() const;  // Eight digits a block.
  bool operator==(const Checksums&) const = default;

  int64_t bytes = 0;
  std::vector<uint32_t> blocks;
};
using NamedChecksums = std::map<std::string, Checksums>;

// Those of a folder's file. A folder from before there were checksums has none at all.
std::optional<Checksums> ChecksumsOf(const Path& file, const NamedChecksums& folder);

// A file that is read a block at a time, and throws Damaged for one that differs from its checksum, if it has any.
class CheckedFile {
 public:
  CheckedFile(const Path& path, std::optional<Checksums> expected);

  const Path& path() const { return file_.path(); }
  int64_t size() const { return file_.size(); }

  // Fills all of `into`. Threads may call it at once.
  void Read(int64_t offset, std::span<std::byte> into) const;

 private:
  void ReadBlocks(int64_t offset, std::span<std::byte> into) const;

  std::optional<Checksums> expected_;
  File file_;
  mutable std::mutex mutex_;
  mutable std::vector<std::byte> window_;  // The blocks around the last small read.
  mutable int64_t window_start_ = 0;
};

}  // namespace weft
