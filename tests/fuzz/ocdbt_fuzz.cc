#include "weft/checkpoint/orbax/ocdbt.h"

#include "fuzz/fuzz.h"
#include "weft/checkpoint/orbax/bytes.h"

namespace weft {
namespace {

using namespace std::string_literals;

constexpr std::string_view kBetween = "<next>";
constexpr size_t kHeaderBytes = 14;

// No mutation would get past the checksum, so the input holds only bodies.
std::string Framed(std::string bytes, std::string_view body) {
  for (int i = 0; i < 8; ++i) bytes += static_cast<char>((kHeaderBytes + body.size() + 4) >> (8 * i));
  bytes += "\0\0"s;
  bytes += body;
  return bytes + orbax::ChecksumOf(bytes);
}

std::string SizeOfNode(const std::string& body) { return {static_cast<char>(Framed("1234", body).size())}; }

}  // namespace

// A manifest, and then the nodes in the files named 0, 1 and 2.
std::vector<std::string> Seeds() {
  const auto files = [](char name) { return "\1\1\0"s + name; };
  const std::string leaf = "\0"s + files('2') + "\2\1\2\1abc\3\2\0\1\0\0xyz"s;
  const std::string root = "\1"s + files('1') + "\1\2\1ka\0\0"s + SizeOfNode(leaf);
  const std::string manifest = std::string(16, 'u') + "\0\1\1\4\0"s + files('0') + "\1\1\1\0\0"s + SizeOfNode(root);
  const std::string between(kBetween);
  return {manifest + between + root + between + leaf, ReadFixture("orbax/store/manifest.ocdbt")};
}

void Fuzz(std::string_view input) {
  const auto next = [&] {
    const std::string_view part = input.substr(0, input.find(kBetween));
    input.remove_prefix(std::min(input.size(), part.size() + kBetween.size()));
    return part;
  };
  const std::string magic = "\x0c\xdb\x3a\x2a";
  const Path manifest =
      AsFile(orbax::kOcdbtManifest, input.starts_with(magic) ? std::string(next()) : Framed(magic, next()));
  for (const char* name : {"0", "1", "2"}) AsFile(name, Framed("\x0c\xdb\x20\xde", next()));
  for (const auto& [key, value] : orbax::ReadOcdbt(manifest.parent_path())) {
    Check(!value.file || value.file->starts_with(manifest.parent_path().native()), "a value lies inside the folder");
    Check(value.Read(1 << 20).size() == value.size, "a value has its size");
  }
}

}  // namespace weft
