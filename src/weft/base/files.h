#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

// On a disk, or an s3:// or gs:// URL. This header's functions take both, unlike those of std::filesystem.
using Path = std::filesystem::path;

inline bool IsUrl(const Path& path) { return path.native().starts_with("s3://") || path.native().starts_with("gs://"); }

// A regular file on a disk. False also if it cannot be looked at.
inline bool IsFile(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

class OpenFile;

// An open file. Every failure is an Error that names the path and the cause, a full disk too.
class File {
 public:
  enum class Mode : uint8_t { kRead, kCreate, kAppend };

  File(Path path, Mode mode);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  const Path& path() const { return path_; }
  int64_t size() const;
  // Reads until `into` is full or the file ends, and returns the number of bytes read. Threads may call it at once.
  // In a store each call is a request, so read megabytes at a time.
  int64_t ReadAt(int64_t offset, std::span<std::byte> into) const;
  void Write(std::span<const std::byte> bytes);
  void Write(std::string_view text) { Write(std::as_bytes(std::span(text))); }
  // Returns once what was written (for a folder, its entries) would survive a power cut. In a store, a created object
  // appears only then, whole, and takes no more writes; one that is appended to is sent whole, then and now and again.
  void Sync();
  // Takes a file on a disk for this process until it is closed. False if another process has it.
  bool TryLock();

 private:
  Path path_;
  std::unique_ptr<OpenFile> open_;
};

// What is at a path, with links followed.
struct FileInfo {
  enum class Kind : uint8_t { kAbsent, kFile, kFolder, kOther };

  bool exists() const { return kind != Kind::kAbsent; }
  bool is_file() const { return kind == Kind::kFile; }
  bool is_folder() const { return kind == Kind::kFolder; }

  Path path;
  Kind kind = Kind::kAbsent;
  int64_t size = 0;
  int64_t modified = 0;  // Nanoseconds since 1970.
};

FileInfo Inspect(const Path& path);
// The entries of a folder, sorted. One that is absent has none.
std::vector<FileInfo> ListFolder(const Path& folder);

// The bytes of a file, which is refused if it has more than `limit`.
std::string ReadFile(const Path& path, int64_t limit);
// Replaces the file in one step: a reader, or a crash, finds the old text or the new.
void WriteFile(const Path& path, std::string_view text);
// The copy is synced.
void CopyFile(const Path& from, const Path& to);
// Makes the folder and its parents. A store has no folders besides the prefixes of its objects, so there it does
// nothing.
void MakeFolder(const Path& path);
// Makes the folder's entries survive a power cut.
void SyncFolder(const Path& path);
// Removes a file, or a folder with all in it, if it is there.
void RemoveAll(const Path& path);

}  // namespace weft
