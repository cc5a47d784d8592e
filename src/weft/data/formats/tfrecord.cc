// A record is its length (8 bytes), a checksum of that (4), its data, and a checksum of that (4).

#include "weft/data/formats/tfrecord.h"

#include <crc32c/crc32c.h>

#include <bit>

#include "weft/base/memory.h"
#include "weft/base/wire.h"
#include "weft/data/formats/byte_stream.h"
#include "weft/data/formats/example.h"

namespace weft {
namespace {

constexpr size_t kLengthBytes = 8;
constexpr size_t kChecksumBytes = 4;
constexpr size_t kHeaderBytes = kLengthBytes + kChecksumBytes;

bool EndsInItsChecksum(std::string_view bytes) {
  const size_t size = bytes.size() - kChecksumBytes;
  return std::rotr(crc32c::Crc32c(bytes.substr(0, size)), 15) + 0xa282ead8U == LittleEndian(bytes.substr(size));
}

}  // namespace

bool IsTfRecord(std::string_view head) {
  return head.size() >= kHeaderBytes && EndsInItsChecksum(head.substr(0, kHeaderBytes));
}

void ReadTfRecord(const Path& path, RecordSink& sink) {
  ByteStream bytes(path);
  ExampleParser parser(sink);
  for (int64_t number = 1; !bytes.Peek(1).empty(); ++number) {
    const auto require = [&](bool holds, std::string_view fault) {
      if (!holds) Fail("{}, record {}: {}. Get the file again, or leave it out", path.string(), number, fault);
    };
    const std::string_view header = bytes.Take(kHeaderBytes);
    require(header.size() == kHeaderBytes, "the file is cut short");
    require(IsTfRecord(header), "the checksum of its length is wrong, so the file is damaged or no TFRecord");
    const uint64_t length = LittleEndian(header.substr(0, kLengthBytes));
    if (length > kMostRecordBytes) {
      Fail("{}, record {}: it is longer than the limit of {}", path.string(), number, DescribeBytes(kMostRecordBytes));
    }
    const std::string_view record = bytes.Take(length + kChecksumBytes);
    require(record.size() == length + kChecksumBytes, "the file is cut short");
    sink.Reach(bytes.share_read());
    if (EndsInItsChecksum(record)) {
      parser.Add(number, record.substr(0, length));
    } else {
      sink.Skip(number, "its checksum is wrong, so it is damaged");
    }
  }
}

}  // namespace weft
