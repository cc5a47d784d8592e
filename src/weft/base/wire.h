#pragma once

#include <cstdint>
#include <ranges>
#include <string_view>

#include "weft/base/error.h"

namespace weft {

inline uint64_t LittleEndian(std::string_view bytes) {
  uint64_t number = 0;
  for (const uint8_t byte : std::views::reverse(bytes)) number = number << 8 | byte;
  return number;
}

// Takes apart bytes in the wire format of protocol buffers. If they are not, it fails with the message `damaged`.
class Wire {
 public:
  struct Field {
    uint64_t tag;
    uint64_t number = 0;
    std::string_view bytes;  // Has null data unless the field is a string, a message or a packed list.
  };

  Wire(std::string_view bytes, std::string_view damaged) : rest_(bytes), damaged_(damaged) {}

  bool empty() const { return rest_.empty(); }
  std::string_view rest() const { return rest_; }

  std::string_view Take(uint64_t size) {
    if (size > rest_.size()) Fail("{}", damaged_);
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  uint64_t TakeVarint() {
    uint64_t number = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const uint64_t byte = static_cast<uint8_t>(Take(1)[0]);
      number |= (byte & 0x7f) << shift;
      if (byte < 0x80) return number;
    }
    Fail("{}", damaged_);
  }

  Field TakeField() {
    const uint64_t key = TakeVarint();
    switch (key % 8) {
      case 0:
        return {key / 8, TakeVarint()};
      case 1:
        return {key / 8, LittleEndian(Take(8))};
      case 2:
        return {key / 8, 0, Take(TakeVarint())};
      case 5:
        return {key / 8, LittleEndian(Take(4))};
      default:
        Fail("{}", damaged_);
    }
  }

 private:
  std::string_view rest_;
  std::string_view damaged_;
};

}  // namespace weft
