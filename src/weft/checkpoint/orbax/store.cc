#include "weft/checkpoint/orbax/store.h"

#include "weft/base/error.h"

namespace weft::orbax {

Value Value::Part(uint64_t start, uint64_t count) const {
  Require(start <= size && count <= size - start && offset + start >= offset, "it ends too early");
  return file ? Value{file, offset + start, count} : Holding(std::string_view(held).substr(start, count));
}

std::string Value::Read(int64_t limit) const {
  Require(size <= static_cast<uint64_t>(limit), "it has {} bytes, and should have at most {}", size, limit);
  if (!file) return held;
  const File open(*file, File::Mode::kRead);
  const auto length = static_cast<uint64_t>(open.size());
  Require(offset <= length && size <= length - offset, "{} is cut short", *file);
  std::string bytes(size, '\0');
  const int64_t count = open.ReadAt(static_cast<int64_t>(offset), std::as_writable_bytes(std::span(bytes)));
  Require(count == std::ssize(bytes), "{} is cut short", *file);
  return bytes;
}

std::optional<Value> Store::Find(const std::string& key) const {
  if (const auto found = listed.find(key); found != listed.end()) return found->second;
  if (folder.empty()) return std::nullopt;
  const FileInfo info = Inspect(folder / key);
  if (!info.is_file()) return std::nullopt;
  return Value{.file = std::make_shared<std::string>(folder / key), .size = static_cast<uint64_t>(info.size)};
}

}  // namespace weft::orbax
