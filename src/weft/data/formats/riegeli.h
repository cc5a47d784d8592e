#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "weft/base/wire.h"
#include "weft/data/formats/byte_stream.h"

// Riegeli/records, the container of ArrayRecord. Its errors name no file.
namespace weft {

constexpr int64_t kRiegeliBlockBytes = 1 << 16;

bool IsRiegeli(std::string_view head);

struct Chunk {
  char type = 0;
  int64_t records = 0;
  bool intact = false;  // Its data has the right checksum.
  std::string data;
};

// The records of a chunk that has some. Making it checks that they are all there.
class ChunkRecords {
 public:
  explicit ChunkRecords(const Chunk& chunk);

  std::string_view Take() { return values_.Take(sizes_.TakeVarint()); }

 private:
  std::unique_ptr<char[]> unpacked_sizes_, unpacked_values_;
  Wire sizes_{{}, {}}, values_{{}, {}};
};

// The chunks of a file, from the one that starts at `offset`.
class ChunkReader {
 public:
  ChunkReader(const Path& path, int64_t offset) : bytes_(path, offset), offset_(offset) {}

  int64_t offset() const { return offset_; }
  void Read(Chunk& chunk);

 private:
  std::string_view Take(int64_t count);
  void TakeAcrossBlocks(int64_t count, std::string& bytes);

  ByteStream bytes_;
  int64_t offset_;
};

}  // namespace weft
