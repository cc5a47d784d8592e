#include "weft/data/npy.h"

#include <charconv>
#include <cstring>
#include <string>

#include "weft/base/error.h"

namespace weft {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr int64_t kMostHeaderBytes = 1 << 12;

// The header is a Python dict: {'descr': '<u2', 'fortran_order': False, 'shape': (7,), }. This is what the value of
// `key` has between two marks.
std::string_view Value(std::string_view header, std::string_view key, char open, char close) {
  size_t at = header.find(key);
  if (at != header.npos) at = header.find_first_not_of(": ", at + key.size());
  if (at == header.npos || header[at] != open) return {};
  return header.substr(at + 1, header.find(close, at + 1) - at - 1);
}

}  // namespace

std::optional<TokenLayout> ReadNpyHeader(const File& file) {
  const std::string name = file.path().string();
  std::string start(kMostHeaderBytes, '\0');
  const int64_t got = file.ReadAt(0, std::as_writable_bytes(std::span(start)));
  if (!start.starts_with(kMagic)) return std::nullopt;
  const int version = static_cast<unsigned char>(start[6]);
  Require(version >= 1 && version <= 3, "{} is a NumPy file of version {}, and Weft reads 1 to 3", name, version);
  const size_t length_bytes = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &start[8], length_bytes);
  TokenLayout layout{.offset = static_cast<int64_t>(8 + length_bytes + length)};
  Require(layout.offset <= got, "{} has a header that is cut short, or longer than {} bytes. Copy or make it again",
          name, kMostHeaderBytes);
  const std::string_view header = std::string_view(start).substr(8 + length_bytes, length);

  const std::string_view type = Value(header, "'descr'", '\'', '\'');
  const auto among = [&](size_t at, std::string_view letters) { return letters.find(type[at]) != letters.npos; };
  Require(type.size() == 3 && among(0, "<|") && among(1, "ui") && among(2, "1248"),
          "{} holds {:?}, and tokens are little-endian integers. Save them as uint32", name, type);
  layout.token_bytes = type[2] - '0';
  layout.is_signed = type[1] == 'i';

  const std::string_view shape = Value(header, "'shape'", '(', ')');
  const auto [end, fault] = std::from_chars(shape.data(), shape.data() + shape.size(), layout.tokens);
  Require(fault == std::errc() && layout.tokens >= 0 && shape.substr(end - shape.data()) == ",",
          "{} has the shape {:?}, and a shard has one dimension. Save it flat", name, fmt::format("({})", shape));
  return layout;
}

}  // namespace weft
