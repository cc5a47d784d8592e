#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "weft/base/files.h"

namespace weft::orbax {

// Bytes that lie in a file, or else in memory.
struct Value {
  std::shared_ptr<const std::string> file;  // Its path. Many values share one.
  uint64_t offset = 0;
  uint64_t size = 0;
  std::string held;

  static Value Holding(std::string_view bytes) { return {.size = bytes.size(), .held = std::string(bytes)}; }

  // Throws unless that range is inside the value.
  Value Part(uint64_t start, uint64_t count) const;

  // Throws if it has more than `limit` bytes, or its file ends before it does.
  std::string Read(int64_t limit) const;
};

using Values = std::map<std::string, Value>;

// What TensorStore calls a key-value store: the listed values, and behind them the files of a folder, if it has one.
struct Store {
  Values listed;
  Path folder;

  std::optional<Value> Find(const std::string& key) const;
};

}  // namespace weft::orbax
