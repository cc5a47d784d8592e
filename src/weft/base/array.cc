#include "weft/base/array.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "weft/base/error.h"
#include "weft/base/memory.h"

namespace weft {

int64_t Count(std::span<const int64_t> shape) {
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(count, size, &count) || count > int64_t{1} << 60) {
      Fail("no array can have the shape [{}]", fmt::join(shape, ", "));
    }
  }
  return count;
}

std::string Describe(DType dtype, const Shape& shape) {
  return fmt::format("{}[{}]", Name(dtype), fmt::join(shape, ", "));
}

Array::Array(DType dtype, Shape shape)
    : dtype_(dtype), shape_(std::move(shape)), count_(Count(shape_)), data_(AllocateZeros(bytes())) {}

Array Array::Floats(Shape shape, std::span<const float> values) {
  Array array(kF32, std::move(shape));
  Require(std::ssize(values) == array.count(), "{} values given for {} elements", values.size(), array.count());
  std::ranges::copy(values, array.floats().begin());
  return array;
}

Array Array::Ints(Shape shape, std::span<const int32_t> values) {
  Array array(kI32, std::move(shape));
  Require(std::ssize(values) == array.count(), "{} values given for {} elements", values.size(), array.count());
  std::ranges::copy(values, array.ints().begin());
  return array;
}

std::span<float> Array::floats() const {
  Require(dtype_ == kF32, "expected float32 elements, found {}", Name(dtype_));
  return {reinterpret_cast<float*>(data()), static_cast<size_t>(count_)};
}

std::span<int32_t> Array::ints() const {
  Require(dtype_ == kI32, "expected int32 elements, found {}", Name(dtype_));
  return {reinterpret_cast<int32_t*>(data()), static_cast<size_t>(count_)};
}

double Array::At(int64_t index) const {
  if (SizeOf(dtype_) == 2) return Widen(dtype_, reinterpret_cast<const uint16_t*>(data())[index]);
  if (dtype_ == kI32) return reinterpret_cast<const int32_t*>(data())[index];
  return reinterpret_cast<const float*>(data())[index];
}

void Array::Set(int64_t index, double value) const {
  if (SizeOf(dtype_) == 2) {
    reinterpret_cast<uint16_t*>(data())[index] = Narrow(dtype_, static_cast<float>(value));
  } else if (dtype_ == kI32) {
    reinterpret_cast<int32_t*>(data())[index] = static_cast<int32_t>(value);
  } else {
    reinterpret_cast<float*>(data())[index] = static_cast<float>(value);
  }
}

Array Array::Rows(int64_t begin, int64_t end) const {
  Require(!shape_.empty() && 0 <= begin && begin < end && end <= shape_[0], "{} has no rows {}:{}",
          Describe(dtype_, shape_), begin, end);
  Array rows = *this;
  rows.shape_[0] = end - begin;
  rows.count_ = Count(rows.shape_);
  rows.data_ = {data_, data() + bytes() / shape_[0] * begin};
  return rows;
}

Array Array::Reshaped(Shape shape) const {
  Require(Count(shape) == count_, "{} cannot become {}", Describe(dtype_, shape_), Describe(dtype_, shape));
  Array reshaped = *this;
  reshaped.shape_ = std::move(shape);
  return reshaped;
}

Array Array::As(DType dtype) const {
  Array result(dtype, shape_);
  for (int64_t i = 0; i < count_; ++i) result.Set(i, At(i));
  return result;
}

}  // namespace weft
