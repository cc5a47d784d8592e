#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "weft/base/files.h"
#include "weft/base/pieces.h"
#include "weft/checkpoint/checksums.h"
#include "weft/checkpoint/mapped_file.h"

namespace weft {

struct TensorSpec {
  std::string name;
  DType dtype = kF32;
  Shape shape;

  int64_t bytes() const { return Count(shape) * SizeOf(dtype); }
};

// Gives the named tensor, with the dtype and shape of its TensorSpec. It is asked once for each, in no set order.
using MakeTensor = std::function<Array(const std::string& name)>;

// Holds one tensor at a time, and returns once all would survive a power cut.
Checksums WriteSafetensors(const Path& path, std::vector<TensorSpec> tensors, const MakeTensor& make);
Checksums WriteSafetensors(const Path& path, const NamedArrays& arrays);

// A safetensors file whose header has been checked: its tensors cover the rest of the file exactly.
class SafetensorsReader {
 public:
  struct Entry {
    std::optional<DType> dtype;  // None for a dtype that Weft lacks. Such a tensor is listed, but cannot be read.
    std::string code;            // The file's name for the dtype, as in "BF16" or "BOOL".
    Shape shape;
    int64_t offset = 0;  // From the start of the file.
    int64_t bytes = 0;

    // As in "float32[2, 3]" or "BOOL[4]".
    std::string Describe() const;
  };

  // With checksums, it checks the blocks that it reads.
  explicit SafetensorsReader(const Path& path, const std::optional<Checksums>& expected = {});

  const std::map<std::string, Entry>& entries() const { return entries_; }

  // Throws unless the tensor exists and Weft has its dtype.
  const Entry& Readable(const std::string& name) const;

  Array Read(const std::string& name) const;

  // The tensor's bytes, in any dtype, resident only while the pointer lasts. Older files do not align their elements.
  // From a disk and without checksums, they are not copied.
  std::shared_ptr<const std::byte> Map(const std::string& name) const;

  // Fills an array of the tensor's shape, casting between float types with no second copy of the tensor in memory.
  void ReadInto(const std::string& name, const Array& into) const;

  // The same for what a piece shares with the tensor, which lies at `offset` in the piece's array. It reads little
  // else.
  void ReadOverlap(const std::string& name, const Shape& offset, const Piece& into) const;

 private:
  CheckedFile file_;
  std::optional<MappedFile> mapped_;
  std::map<std::string, Entry> entries_;
};

NamedArrays ReadSafetensors(const Path& path);

}  // namespace weft
