#include "weft/checkpoint/orbax/ocdbt_writer.h"

#include <chrono>
#include <vector>

#include "weft/base/random.h"
#include "weft/base/wire_writer.h"
#include "weft/checkpoint/orbax/bytes.h"
#include "weft/checkpoint/orbax/ocdbt.h"

namespace weft::orbax {
namespace {

constexpr uint64_t kDataFileBytes = 1 << 30;
constexpr const char* kIndexFile = "d/index";

std::string DataFileName(uint64_t number) { return fmt::format("d/{}", number); }

std::string Varints(std::initializer_list<uint64_t> numbers) {
  std::string bytes;
  for (const uint64_t number : numbers) bytes += wire::Varint(number);
  return bytes;
}

// Each is stored whole, with no prefix of the one before it. Files also say that they have no base folder.
std::string NameTable(const std::vector<std::string>& names, bool of_files) {
  std::string bytes = wire::Varint(names.size()) + std::string(names.size() - 1, '\0');
  for (const std::string& name : names) bytes += wire::Varint(name.size());
  if (of_files) bytes.append(names.size(), '\0');
  for (const std::string& name : names) bytes += name;
  return bytes;
}

// In version 0, and not compressed.
std::string InFrame(std::string_view magic, const std::string& body) {
  constexpr uint64_t kFrameBytes = 18;
  const std::string bytes =
      std::string(magic) + wire::Fixed<uint64_t>(kFrameBytes + body.size()) + Varints({0, 0}) + body;
  return bytes + ChecksumOf(bytes);
}

}  // namespace

OcdbtWriter::OcdbtWriter(Path folder) : folder_(std::move(folder)) { MakeFolder(folder_ / "d"); }

void OcdbtWriter::Put(const std::string& key, std::string_view bytes) {
  if (!file_ || end_ >= kDataFileBytes) {
    if (file_) file_->Sync();
    file_.emplace(folder_ / DataFileName(files_++), File::Mode::kCreate);
    end_ = 0;
  }
  file_->Write(bytes);
  spans_[key] = {files_ - 1, end_, bytes.size()};
  end_ += bytes.size();
}

std::string OcdbtWriter::Leaf() const {
  std::vector<std::string> files, keys;
  for (uint64_t i = 0; i < files_; ++i) files.push_back(DataFileName(i));
  for (const auto& [key, span] : spans_) keys.push_back(key);
  const auto column = [&](uint64_t Span::* field) {
    std::string bytes;
    for (const auto& [key, span] : spans_) bytes += wire::Varint(span.*field);
    return bytes;
  };
  const std::string all_in_files(keys.size(), '\1');
  return Varints({/*height*/ 0}) + NameTable(files, true) + NameTable(keys, false) + column(&Span::size) +
         all_in_files + column(&Span::file) + column(&Span::offset);
}

void OcdbtWriter::Finish() {
  file_->Sync();
  const std::string node = InFrame(kNodeMagic, Leaf());
  WriteFile(folder_ / kIndexFile, node);
  SyncFolder(folder_ / "d");

  uint64_t value_bytes = 0;
  for (const auto& [key, span] : spans_) value_bytes += span.size;
  const uint64_t now = std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
  const std::string id = wire::Fixed<uint64_t>(Random(now).Bits(0)) + wire::Fixed<uint64_t>(Random(now).Bits(1));
  const std::string settings = Varints({/*one manifest*/ 0, /*most inline bytes*/ 1024, /*most node bytes*/ 100'000'000,
                                        /*log arity*/ 4, /*compression*/ 0});
  const std::string version = Varints({/*versions*/ 1, /*generation*/ 1, /*height*/ 0, /*file*/ 0, /*offset*/ 0,
                                       node.size(), spans_.size(), node.size(), value_bytes}) +
                              wire::Fixed(now);
  const std::string body = id + settings + NameTable({kIndexFile}, true) + version + Varints({/*older versions*/ 0});
  WriteFile(folder_ / kOcdbtManifest, InFrame(kManifestMagic, body));
}

}  // namespace weft::orbax
