#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "weft/base/error.h"
#include "weft/base/file_system.h"

namespace weft {
namespace {

[[noreturn]] void FailOn(std::string_view action, const Path& path, int code) {
  const bool full = code == ENOSPC || code == EDQUOT || code == EFBIG;
  Fail("cannot {} {}: {}{}", action, path.string(), std::generic_category().message(code),
       full ? ". Free some disk space, or write to another disk" : "");
}

int FlagsFor(File::Mode mode) {
  if (mode == File::Mode::kRead) return O_RDONLY;
  return O_WRONLY | O_CREAT | (mode == File::Mode::kAppend ? O_APPEND : O_TRUNC);
}

constexpr size_t kMostBytesACall = size_t{1} << 30;  // macOS refuses 2 GiB or more.

class DiskFile final : public OpenFile {
 public:
  DiskFile(Path path, File::Mode mode)
      : path_(std::move(path)), descriptor_(open(path_.c_str(), FlagsFor(mode) | O_CLOEXEC, 0666)) {
    if (descriptor_ < 0) FailOn(mode == File::Mode::kRead ? "read" : "write", path_, errno);
  }
  ~DiskFile() override { close(descriptor_); }

  int64_t size() const override {
    struct stat status{};
    if (fstat(descriptor_, &status) != 0) FailOn("read", path_, errno);
    return status.st_size;
  }

  int64_t ReadAt(int64_t offset, std::span<std::byte> into) const override {
    int64_t done = 0;
    while (done < std::ssize(into)) {
      const ssize_t count =
          pread(descriptor_, into.data() + done, std::min<size_t>(into.size() - done, kMostBytesACall), offset + done);
      if (count == 0) break;
      if (count < 0 && errno != EINTR) FailOn("read", path_, errno);
      if (count > 0) done += count;
    }
    return done;
  }

  void Write(std::span<const std::byte> bytes) override {
    while (!bytes.empty()) {
      const ssize_t count = write(descriptor_, bytes.data(), std::min(bytes.size(), kMostBytesACall));
      if (count < 0 && errno != EINTR) FailOn("write", path_, errno);
      if (count > 0) bytes = bytes.subspan(count);
    }
  }

  // EINVAL says that nothing here can be synced.
  void Sync() override {
#ifdef __APPLE__
    if (fcntl(descriptor_, F_FULLFSYNC) == 0) return;  // There, fsync leaves the bytes in the drive's cache.
#endif
    if (fsync(descriptor_) != 0 && errno != EINVAL) FailOn("write", path_, errno);
  }

  bool TryLock() override { return flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK; }

 private:
  Path path_;
  int descriptor_;
};

class DiskSystem final : public FileSystem {
 public:
  std::unique_ptr<OpenFile> Open(const Path& path, File::Mode mode) override {
    return std::make_unique<DiskFile>(path, mode);
  }

  FileInfo Inspect(const Path& path) override {
    using enum FileInfo::Kind;
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) {
      if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == ENAMETOOLONG) return {path};
      FailOn("read", path, errno);
    }
#ifdef __APPLE__
    const timespec time = status.st_mtimespec;
#else
    const timespec time = status.st_mtim;
#endif
    FileInfo info{path, kOther, status.st_size, time.tv_sec * 1'000'000'000 + time.tv_nsec};
    if (S_ISREG(status.st_mode)) info.kind = kFile;
    if (S_ISDIR(status.st_mode)) info.kind = kFolder;
    return info;
  }

  std::vector<FileInfo> List(const Path& folder) override {
    std::vector<FileInfo> entries;
    if (!Inspect(folder).exists()) return entries;
    std::error_code failure;
    for (const auto& entry : std::filesystem::directory_iterator(folder, failure)) entries.push_back(Inspect(entry));
    if (failure) FailOn("list", folder, failure.value());
    return entries;
  }

  void Replace(const Path& path, std::string_view text) override {
    const Path draft = path.string() + ".tmp";
    std::error_code failure;
    try {
      DiskFile file(draft, File::Mode::kCreate);
      file.Write(std::as_bytes(std::span(text)));
      file.Sync();
      std::filesystem::rename(draft, path, failure);
      if (failure) FailOn("write", path, failure.value());
    } catch (const Error&) {
      std::filesystem::remove(draft, failure);
      throw;
    }
  }

  void MakeFolder(const Path& path) override {
    std::error_code failure;
    std::filesystem::create_directories(path, failure);
    if (failure) FailOn("make the folder", path, failure.value());
  }

  void SyncFolder(const Path& path) override { DiskFile(path, File::Mode::kRead).Sync(); }

  void RemoveAll(const Path& path) override {
    std::error_code failure;
    std::filesystem::remove_all(path, failure);
    if (failure) FailOn("remove", path, failure.value());
  }
};

}  // namespace

FileSystem& Disk() {
  static DiskSystem disk;
  return disk;
}

}  // namespace weft
