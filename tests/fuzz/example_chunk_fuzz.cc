// What lies behind the checksums of ArrayRecord and TFRecord, which a fuzzer cannot forge: a chunk, and its Examples.

#include "fuzz/fuzz.h"
#include "weft/data/formats/example.h"
#include "weft/data/formats/riegeli.h"

namespace weft {
namespace {

class Sink final : public RecordSink {
 public:
  using RecordSink::RecordSink;
  void Add(int64_t /*place*/, Cell cell) override { Check(cell.text.empty() || cell.ids.empty(), "text or ids"); }
  void Skip(int64_t /*place*/, std::string_view fault) override { Check(!fault.empty(), "a fault has a message"); }
  void Reach(double /*share*/) override {}
};

}  // namespace

// The number of records in a byte, and the data.
std::vector<std::string> Seeds() {
  std::vector<std::string> seeds;
  for (const std::string name : {"plain", "brotli", "snappy", "zstd"}) {
    ChunkReader reader(AsFile("seed", ReadFixture("formats/" + name + ".array_record")), 0);
    Chunk chunk;
    while (chunk.records == 0 || chunk.records > INT8_MAX) reader.Read(chunk);
    seeds.push_back(static_cast<char>(chunk.records) + chunk.data);
  }
  return seeds;
}

void Fuzz(std::string_view input) {
  if (input.empty()) return;
  const Chunk chunk{'r', input[0], true, std::string(input.substr(1))};
  ChunkRecords records(chunk);
  for (int64_t number = 1; number <= chunk.records; ++number) {
    const std::string_view record = records.Take();
    for (const char* column : {"text", "ids"}) {
      Sink sink(column);
      ExampleParser(sink).Add(number, record);
    }
  }
}

}  // namespace weft
