#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace weft::orbax {

// Reads fields from the front of some bytes, and throws if they run out.
class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}

  std::string_view Take(uint64_t count);
  uint64_t LittleEndian(int bytes);
  uint64_t Varint();

  std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
};

// The bytes before the CRC-32C that ends them. Throws unless it is theirs.
std::string_view WithoutChecksum(std::string_view bytes);
std::string ChecksumOf(std::string_view bytes);

// Throws if the result would pass `limit` bytes.
std::string Unzstd(std::string_view bytes, int64_t limit);

}  // namespace weft::orbax
