// Riegeli chunks of records, then a footer that indexes them, and in the last block a postscript that points to the
// footer. Reading in order needs only to know where the footer starts.

#include "weft/data/formats/array_record.h"

#include <optional>
#include <utility>

#include "weft/data/formats/example.h"
#include "weft/data/formats/riegeli.h"

namespace weft {
namespace {

constexpr uint64_t kPostscriptMagic = 0x71930e704fdae05e;
enum : uint8_t { kFooterOffset = 1, kMagic = 2 };

int64_t FooterOffset(const Path& path) {
  const int64_t size = Inspect(path).size;
  uint64_t offset = 0, magic = 0;
  try {
    Require(size > kRiegeliBlockBytes && size % kRiegeliBlockBytes == 0, "its size is not whole blocks");
    Chunk chunk;
    ChunkReader(path, size - kRiegeliBlockBytes).Read(chunk);
    Require(chunk.intact && chunk.type == 'r' && chunk.records > 0, "its last block is no postscript");
    ChunkRecords copies(chunk);
    for (Wire wire(copies.Take(), "its postscript is damaged"); !wire.empty();) {
      const Wire::Field field = wire.TakeField();
      if (field.tag == kFooterOffset) offset = field.number;
      if (field.tag == kMagic) magic = field.number;
    }
    Require(magic == kPostscriptMagic && std::cmp_less(offset, size), "its last block is no postscript");
  } catch (const Error& error) {
    Fail("{} is not a whole ArrayRecord file: {}. It is cut short or damaged, or its writer was not closed",
         path.string(), error.what());
  }
  return static_cast<int64_t>(offset);
}

}  // namespace

void ReadArrayRecord(const Path& path, RecordSink& sink) {
  const int64_t footer = FooterOffset(path);
  ChunkReader reader(path, 0);
  ExampleParser parser(sink);
  Chunk chunk;
  for (int64_t number = 1; reader.offset() < footer;) {
    std::optional<ChunkRecords> records;
    try {
      reader.Read(chunk);
      if (chunk.intact && chunk.records > 0) records.emplace(chunk);
    } catch (const Error& error) {
      Fail("{}, record {}: {}. Get or write the file again, or leave it out", path.string(), number, error.what());
    }
    sink.Reach(static_cast<double>(reader.offset()) / static_cast<double>(footer));
    for (const int64_t end = number + chunk.records; number < end; ++number) {
      if (records) {
        parser.Add(number, records->Take());
      } else {
        sink.Skip(number, "the checksum of its chunk is wrong, so it is damaged");
      }
    }
  }
}

}  // namespace weft
