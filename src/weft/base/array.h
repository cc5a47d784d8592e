#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "weft/base/dtype.h"

namespace weft {

using Shape = std::vector<int64_t>;

// The number of elements. Throws if it passes 2^60, so that byte counts cannot overflow.
int64_t Count(std::span<const int64_t> shape);

// As in "float32[2, 3]".
std::string Describe(DType dtype, const Shape& shape);

// A dense row-major array in host memory. It is a handle: copies share the elements.
class Array {
 public:
  Array() = default;
  Array(DType dtype, Shape shape);  // Zeros.
  static Array Floats(Shape shape, std::span<const float> values);
  static Array Ints(Shape shape, std::span<const int32_t> values);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t count() const { return count_; }
  int64_t bytes() const { return count_ * SizeOf(dtype_); }
  std::byte* data() const { return data_.get(); }

  // The elements, which must be of that type.
  std::span<float> floats() const;
  std::span<int32_t> ints() const;

  // One element of any dtype, by its flat index.
  double At(int64_t index) const;
  void Set(int64_t index, double value) const;

  // Entries [begin, end) of axis 0. They share this array's elements.
  Array Rows(int64_t begin, int64_t end) const;

  // The same elements, shared, in another shape.
  Array Reshaped(Shape shape) const;

  // A copy with its own elements.
  Array As(DType dtype) const;

 private:
  DType dtype_ = kF32;
  Shape shape_;
  int64_t count_ = 0;
  std::shared_ptr<std::byte> data_;
};

using NamedArrays = std::map<std::string, Array>;

}  // namespace weft
