#pragma once

#include "weft/base/files.h"

namespace weft {

// What a disk and an object store each supply for files.h, whose comments hold here too.
class OpenFile {
 public:
  virtual ~OpenFile() = default;
  virtual int64_t size() const = 0;
  virtual int64_t ReadAt(int64_t offset, std::span<std::byte> into) const = 0;
  virtual void Write(std::span<const std::byte> bytes) = 0;
  virtual void Sync() = 0;
  virtual bool TryLock() = 0;
};

class FileSystem {
 public:
  virtual ~FileSystem() = default;
  virtual std::unique_ptr<OpenFile> Open(const Path& path, File::Mode mode) = 0;
  virtual FileInfo Inspect(const Path& path) = 0;
  virtual std::vector<FileInfo> List(const Path& folder) = 0;
  virtual void Replace(const Path& path, std::string_view text) = 0;
  virtual void MakeFolder(const Path& path) = 0;
  virtual void SyncFolder(const Path& path) = 0;
  virtual void RemoveAll(const Path& path) = 0;
};

FileSystem& Disk();

}  // namespace weft

// In the Arrow module.
extern "C" weft::FileSystem* WeftObjectStores();
