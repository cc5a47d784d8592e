#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "weft/base/files.h"

namespace weft {

// Bytes on a disk that grow at the end and are read anywhere. Every read is checked against the checksums of the small
// blocks that it touches. The file has only whole blocks, so that nothing in it is ever written twice.
class BlockFile {
 public:
  static constexpr int64_t kBlockBytes = 1016;  // And 8 of checksum.

  // What the owner keeps, to open the file again.
  struct Extent {
    int64_t blocks = 0;
    std::string tail;  // Less than a block.
  };

  // `on_damage` gets the cause, and must throw. With `grows`, whatever the file has past `extent` is cut off.
  BlockFile(const Path& path, uint64_t seed, Extent extent, bool grows, std::function<void(std::string)> on_damage);

  int64_t bytes() const { return extent_.blocks * kBlockBytes + std::ssize(extent_.tail); }
  void AppendBytes(std::span<const std::byte> bytes);
  void ReadBytes(int64_t offset, std::span<std::byte> into) const;  // Threads may call it at once.

  // Returns once all that was appended, but for the tail, would survive a power cut.
  const Extent& Sync();

  // As an array of T.
  template <class T>
  int64_t size() const {
    return bytes() / int64_t{sizeof(T)};
  }
  template <class T>
  void Append(const T& value) {
    AppendBytes(std::as_bytes(std::span(&value, 1)));
  }
  template <class T>
  void Read(int64_t first, std::span<T> into) const {
    ReadBytes(first * int64_t{sizeof(T)}, std::as_writable_bytes(into));
  }
  template <class T>
  T At(int64_t index) const {
    T value{};
    Read(index, std::span(&value, 1));
    return value;
  }

 private:
  void WriteWholeBlocks();

  uint64_t seed_;
  Extent extent_;  // Between two writes its tail is longer.
  std::function<void(std::string)> on_damage_;
  std::optional<File> writer_;
  File reader_;
};

// Reads an array from its start to its end, many items at a time.
template <class T>
class BlockCursor {
 public:
  explicit BlockCursor(const BlockFile& file) : file_(file) {}

  // The next items: at most `most`, and none only at the end.
  std::span<const T> Next(int64_t most) {
    if (unread_.empty()) {
      buffer_.resize(std::min<int64_t>(file_.size<T>() - next_, (1 << 18) / sizeof(T)));
      file_.Read(next_, std::span(buffer_));
      next_ += std::ssize(buffer_);
      unread_ = buffer_;
    }
    const std::span<const T> items = unread_.first(std::min<int64_t>(most, std::ssize(unread_)));
    unread_ = unread_.subspan(items.size());
    return items;
  }

 private:
  const BlockFile& file_;
  int64_t next_ = 0;
  std::vector<T> buffer_;
  std::span<const T> unread_;
};

// Calls `visit` with each item of the array.
template <class T, class Visit>
void ForEach(const BlockFile& file, const Visit& visit) {
  BlockCursor<T> cursor(file);
  for (std::span<const T> items; !(items = cursor.Next(INT64_MAX)).empty();) {
    for (const T& item : items) visit(item);
  }
}

}  // namespace weft
