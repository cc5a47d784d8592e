#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "weft/base/files.h"

namespace weft::orbax {

// Makes a database that ReadOcdbt and TensorStore read. Its values lie in a few large files, under an index of one
// node.
class OcdbtWriter {
 public:
  explicit OcdbtWriter(Path folder);

  void Put(const std::string& key, std::string_view bytes);
  void Finish();  // Until then, the folder is no database. It must have a key.

 private:
  struct Span {
    uint64_t file, offset, size;
  };

  std::string Leaf() const;

  Path folder_;
  std::map<std::string, Span> spans_;
  std::optional<File> file_;
  uint64_t files_ = 0, end_ = 0;
};

}  // namespace weft::orbax
