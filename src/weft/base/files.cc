#include "weft/base/files.h"

#include <algorithm>

#include "weft/base/arrow_module.h"
#include "weft/base/error.h"
#include "weft/base/file_system.h"
#include "weft/base/memory.h"

namespace weft {
namespace {

FileSystem& SystemOf(const Path& path) {
  if (!IsUrl(path)) return Disk();
  static FileSystem* const stores = WEFT_FROM_ARROW(WeftObjectStores)();
  return *stores;
}

}  // namespace

File::File(Path path, Mode mode) : path_(std::move(path)), open_(SystemOf(path_).Open(path_, mode)) {}
File::~File() = default;

int64_t File::size() const { return open_->size(); }
int64_t File::ReadAt(int64_t offset, std::span<std::byte> into) const { return open_->ReadAt(offset, into); }
void File::Write(std::span<const std::byte> bytes) { open_->Write(bytes); }
void File::Sync() { open_->Sync(); }
bool File::TryLock() { return open_->TryLock(); }

FileInfo Inspect(const Path& path) { return SystemOf(path).Inspect(path); }

std::vector<FileInfo> ListFolder(const Path& folder) {
  std::vector<FileInfo> entries = SystemOf(folder).List(folder);
  std::ranges::sort(entries, {}, &FileInfo::path);
  return entries;
}

std::string ReadFile(const Path& path, int64_t limit) {
  const File file(path, File::Mode::kRead);
  const int64_t size = file.size();
  Require(size <= limit, "{} has {}, and the limit for this kind of file is {}", path.string(), DescribeBytes(size),
          DescribeBytes(limit));
  std::string text(size, '\0');
  text.resize(file.ReadAt(0, std::as_writable_bytes(std::span(text))));
  return text;
}

void WriteFile(const Path& path, std::string_view text) { SystemOf(path).Replace(path, text); }

void CopyFile(const Path& from, const Path& to) {
  const File source(from, File::Mode::kRead);
  File copy(to, File::Mode::kCreate);
  std::vector<std::byte> block(std::min<int64_t>(source.size(), 8 << 20));
  for (int64_t done = 0, count = 0; (count = source.ReadAt(done, block)) > 0; done += count) {
    copy.Write(std::span(block).first(count));
  }
  copy.Sync();
}

void MakeFolder(const Path& path) { SystemOf(path).MakeFolder(path); }
void SyncFolder(const Path& path) { SystemOf(path).SyncFolder(path); }
void RemoveAll(const Path& path) { SystemOf(path).RemoveAll(path); }

}  // namespace weft
