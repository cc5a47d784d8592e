#include "weft/data/block_file.h"

#include <xxhash.h>

#include <array>
#include <cstring>
#include <utility>

#include "weft/base/error.h"

namespace weft {
namespace {

constexpr int64_t kMostUnwrittenBytes = 1 << 18;

struct Block {
  std::array<std::byte, BlockFile::kBlockBytes> bytes;
  uint64_t checksum;
};
constexpr int64_t kStoredBytes = sizeof(Block);

// A block in the wrong place, or from another file, is as wrong as one with a flipped bit.
uint64_t Checksum(const Block& block, uint64_t seed, int64_t number) {
  return XXH3_64bits(block.bytes.data(), block.bytes.size()) ^ XXH3_64bits_withSeed(&number, sizeof number, seed);
}

std::optional<File> Writer(const Path& path, bool wanted) {
  if (!wanted) return std::nullopt;
  return std::optional<File>(std::in_place, path, File::Mode::kAppend);
}

}  // namespace

BlockFile::BlockFile(const Path& path, uint64_t seed, Extent extent, bool grows,
                     std::function<void(std::string)> on_damage)
    : seed_(seed),
      extent_(std::move(extent)),
      on_damage_(std::move(on_damage)),
      writer_(Writer(path, grows)),
      reader_(path, File::Mode::kRead) {
  if (reader_.size() / kStoredBytes < extent_.blocks) on_damage_(path.string() + " is cut short");
  std::error_code failure;
  if (grows) resize_file(path, extent_.blocks * kStoredBytes, failure);
  Require(!failure, "cannot write {}: {}", path.string(), failure.message());
}

void BlockFile::AppendBytes(std::span<const std::byte> bytes) {
  extent_.tail.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (std::ssize(extent_.tail) >= kMostUnwrittenBytes) WriteWholeBlocks();
}

void BlockFile::WriteWholeBlocks() {
  if (!writer_) Fail("{} is only open to read", reader_.path().string());
  std::vector<Block> blocks(extent_.tail.size() / kBlockBytes);
  for (int64_t i = 0; i < std::ssize(blocks); ++i) {
    std::memcpy(blocks[i].bytes.data(), &extent_.tail[i * kBlockBytes], kBlockBytes);
    blocks[i].checksum = Checksum(blocks[i], seed_, extent_.blocks + i);
  }
  writer_->Write(std::as_bytes(std::span(blocks)));
  extent_.blocks += std::ssize(blocks);
  extent_.tail.erase(0, blocks.size() * kBlockBytes);
}

const BlockFile::Extent& BlockFile::Sync() {
  if (!writer_) return extent_;
  WriteWholeBlocks();
  writer_->Sync();
  return extent_;
}

void BlockFile::ReadBytes(int64_t offset, std::span<std::byte> into) const {
  if (offset < 0 || offset > bytes() - std::ssize(into)) on_damage_(reader_.path().string() + " lacks what is indexed");
  std::array<Block, 32> buffer;  // NOLINT(*-member-init): it is read into.
  while (!into.empty() && offset < extent_.blocks * kBlockBytes) {
    int64_t number = offset / kBlockBytes;
    const int64_t end = std::min((offset + std::ssize(into) - 1) / kBlockBytes + 1, extent_.blocks);
    const std::span blocks = std::span(buffer).first(std::min<int64_t>(end - number, std::ssize(buffer)));
    if (reader_.ReadAt(number * kStoredBytes, std::as_writable_bytes(blocks)) < std::ssize(blocks) * kStoredBytes) {
      on_damage_(reader_.path().string() + " is cut short");
    }
    for (const Block& block : blocks) {
      if (block.checksum != Checksum(block, seed_, number)) {
        on_damage_(fmt::format("{} fails its checksum at byte {}", reader_.path().string(), number * kStoredBytes));
      }
      const int64_t skipped = offset - number++ * kBlockBytes;
      const int64_t count = std::min<int64_t>(kBlockBytes - skipped, std::ssize(into));
      std::memcpy(into.data(), &block.bytes[skipped], count);
      into = into.subspan(count);
      offset += count;
    }
  }
  if (!into.empty()) std::memcpy(into.data(), &extent_.tail[offset - extent_.blocks * kBlockBytes], into.size());
}

}  // namespace weft
