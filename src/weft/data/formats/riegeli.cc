// Written from doc/riegeli_records_file_format.md of github.com/google/riegeli.

#include "weft/data/formats/riegeli.h"

#include <brotli/decode.h>
#include <snappy.h>
#include <zstd.h>

#include <algorithm>

#include "weft/base/memory.h"
#include "weft/data/formats/highway_hash.h"

namespace weft {
namespace {

constexpr int64_t kBlockHeaderBytes = 24;
constexpr int64_t kChunkHeaderBytes = 40;
constexpr uint64_t kMostChunkBytes = 1 << 30;
constexpr std::string_view kDamaged = "a chunk is damaged";

bool HasChecksum(std::string_view bytes, std::string_view checksum) {
  const uint64_t first = LittleEndian("Riegeli/"), second = LittleEndian("records\n");
  return HighwayHash({first, second, first, second}, bytes) == LittleEndian(checksum);
}

bool StartsWithItsChecksum(std::string_view header) { return HasChecksum(header.substr(8), header.substr(0, 8)); }

void RequireWithinLimit(uint64_t bytes) {
  if (bytes > kMostChunkBytes) {
    Fail("a chunk is larger than the limit of {}, so it needs a smaller group_size", DescribeBytes(kMostChunkBytes));
  }
}

bool Unpack(char compression, std::string_view packed, char* into, size_t size) {
  size_t made = size;
  switch (compression) {
    case 'b':
      return BrotliDecoderDecompress(packed.size(), reinterpret_cast<const uint8_t*>(packed.data()), &made,
                                     reinterpret_cast<uint8_t*>(into)) == BROTLI_DECODER_RESULT_SUCCESS &&
             made == size;
    case 'z':
      return ZSTD_decompress(into, size, packed.data(), packed.size()) == size;
    case 's':
      return snappy::GetUncompressedLength(packed.data(), packed.size(), &made) && made == size &&
             snappy::RawUncompress(packed.data(), packed.size(), into);
    default:
      return false;
  }
}

// One of a chunk's two buffers, which `memory` keeps if it was compressed.
Wire OpenBuffer(char compression, std::string_view stored, std::unique_ptr<char[]>& memory) {
  Wire packed(stored, kDamaged);
  if (compression == 0) return packed;
  const uint64_t size = packed.TakeVarint();
  RequireWithinLimit(size);
  memory = std::make_unique_for_overwrite<char[]>(size);  // Untouched, so a forged size costs nothing.
  Require(Unpack(compression, packed.rest(), memory.get(), size), kDamaged);
  return {{memory.get(), size}, kDamaged};
}

}  // namespace

bool IsRiegeli(std::string_view head) {
  return std::ssize(head) >= kBlockHeaderBytes && StartsWithItsChecksum(head.substr(0, kBlockHeaderBytes));
}

ChunkRecords::ChunkRecords(const Chunk& chunk) {
  Require(chunk.type == 'r', "it was written with the option transpose, which Weft does not read");
  Wire data(chunk.data, kDamaged);
  const char compression = data.Take(1)[0];
  sizes_ = OpenBuffer(compression, data.Take(data.TakeVarint()), unpacked_sizes_);
  values_ = OpenBuffer(compression, data.rest(), unpacked_values_);
  Wire sizes = sizes_, values = values_;
  for (int64_t i = 0; i < chunk.records; ++i) values.Take(sizes.TakeVarint());
  Require(sizes.empty() && values.empty(), kDamaged);
}

std::string_view ChunkReader::Take(int64_t count) {
  const std::string_view bytes = bytes_.Take(count);
  Require(std::ssize(bytes) == count, "the file is cut short");
  offset_ += count;
  return bytes;
}

// The headers of blocks only serve to find a chunk from the middle.
void ChunkReader::TakeAcrossBlocks(int64_t count, std::string& bytes) {
  for (bytes.clear(); std::ssize(bytes) < count;) {
    if (offset_ % kRiegeliBlockBytes == 0) Take(kBlockHeaderBytes);
    bytes += Take(std::min(count - std::ssize(bytes), kRiegeliBlockBytes - offset_ % kRiegeliBlockBytes));
  }
}

void ChunkReader::Read(Chunk& chunk) {
  const int64_t begin = offset_;
  std::string header;
  TakeAcrossBlocks(kChunkHeaderBytes, header);
  Require(StartsWithItsChecksum(header), "the header of a chunk is damaged");
  Wire fields(std::string_view(header).substr(8), kDamaged);
  const uint64_t size = LittleEndian(fields.Take(8));
  const std::string_view checksum = fields.Take(8);
  chunk.type = fields.Take(1)[0];
  chunk.records = static_cast<int64_t>(LittleEndian(fields.Take(7)));
  RequireWithinLimit(std::max<uint64_t>(size, chunk.records));
  TakeAcrossBlocks(static_cast<int64_t>(size), chunk.data);
  chunk.intact = HasChecksum(chunk.data, checksum);
  // Padding gives a chunk at least a byte for each record, and keeps its end out of a block's header.
  int64_t end = begin + chunk.records;
  if (const int64_t into = end % kRiegeliBlockBytes; into > 0 && into <= kBlockHeaderBytes) {
    end += kBlockHeaderBytes + 1 - into;
  }
  if (end > offset_) Take(end - offset_);
}

}  // namespace weft
