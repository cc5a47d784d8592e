#pragma once

#include <functional>
#include <span>

#include "weft/base/array.h"
#include "weft/base/files.h"

// Version 3 of GGUF, llama.cpp's format: fields, a list of tensors, and their elements.
namespace weft::gguf {

class Fields {
 public:
  void Count(std::string_view key, int64_t value);
  void Number(std::string_view key, double value);
  void Flag(std::string_view key, bool value);
  void Text(std::string_view key, std::string_view value);
  void List(std::string_view key, std::span<const std::string> values);
  void List(std::string_view key, std::span<const float> values);
  void List(std::string_view key, std::span<const int32_t> values);

  uint64_t size() const { return size_; }
  const std::string& bytes() const { return bytes_; }

 private:
  void Start(std::string_view key, uint32_t type);

  uint64_t size_ = 0;
  std::string bytes_;
};

// How a tensor's elements are stored.
struct Encoding {
  std::string_view name;     // In Weft's keys.
  DType dtype;               // What is stored, or else quantized.
  uint32_t type, file_type;  // GGUF's numbers for such a tensor, and for a file of mostly such.
  int64_t block, block_bytes;
  void (*quantize)(const float* block, std::byte* out) = nullptr;
};

// float32, float16, bfloat16, int8 (Q8_0) or int4 (Q4_0).
const Encoding& FindEncoding(std::string_view name);

struct Tensor {
  std::string name;
  Shape shape;  // A row is whole blocks.
  const Encoding* encoding;
  std::function<Array(DType)> compute;
};

// The file appears whole or not at all. One tensor is in memory at a time.
void WriteFile(const Path& path, const Fields& fields, std::span<const Tensor> tensors);

}  // namespace weft::gguf
