#include "weft/pretrained/gguf/file.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <ranges>

#include "weft/base/error.h"

namespace weft::gguf {
namespace {

static_assert(std::endian::native == std::endian::little);

enum FieldType : uint32_t { kUint32 = 4, kInt32 = 5, kFloat32 = 6, kBool = 7, kString = 8, kArray = 9 };
constexpr int64_t kAlignment = 32;
constexpr int kBlock = 32;

template <class... Numbers>
void Put(std::string& bytes, Numbers... numbers) {
  (bytes.append(reinterpret_cast<const char*>(&numbers), sizeof numbers), ...);
}

void PutText(std::string& bytes, std::string_view text) {
  Put(bytes, uint64_t{text.size()});
  bytes += text;
}

int64_t Padding(int64_t bytes) { return -bytes & (kAlignment - 1); }

// A block starts with its scale in float16, chosen so that its largest element becomes `level`. Returns the inverse.
float PutScale(const float* block, float level, bool keep_sign, std::byte* out) {
  const float largest = *std::ranges::max_element(block, block + kBlock, {}, [](float x) { return std::abs(x); });
  const float scale = (keep_sign ? largest : std::abs(largest)) / level;
  const uint16_t bits = Narrow(kF16, scale);
  std::memcpy(out, &bits, sizeof bits);
  return std::isnormal(scale) ? 1 / scale : 0;
}

void QuantizeInt8(const float* block, std::byte* out) {
  const float inverse = PutScale(block, 127, /*keep_sign=*/false, out);
  for (int i = 0; i < kBlock; ++i) out[2 + i] = static_cast<std::byte>(std::lround(block[i] * inverse));
}

// The first half of the block is in the low nibbles, each offset by 8.
void QuantizeInt4(const float* block, std::byte* out) {
  const float inverse = PutScale(block, -8, /*keep_sign=*/true, out);
  const auto level = [&](int i) { return std::min(15, static_cast<int>(block[i] * inverse + 8.5F)); };
  for (int i = 0; i < kBlock / 2; ++i) out[2 + i] = static_cast<std::byte>(level(i) | level(i + kBlock / 2) << 4);
}

constexpr Encoding kEncodings[] = {{"float32", kF32, 0, 0, 1, 4},
                                   {"float16", kF16, 1, 1, 1, 2},
                                   {"bfloat16", kBF16, 30, 32, 1, 2},
                                   {"int8", kF32, 8, 7, kBlock, 2 + kBlock, QuantizeInt8},
                                   {"int4", kF32, 2, 2, kBlock, 2 + kBlock / 2, QuantizeInt4}};

int64_t BytesOf(const Tensor& tensor) {
  return Count(tensor.shape) / tensor.encoding->block * tensor.encoding->block_bytes;
}

void WriteElements(const Tensor& tensor, File& file) {
  const Encoding& encoding = *tensor.encoding;
  const Array array = tensor.compute(encoding.dtype);
  for (int64_t i = 0; i < array.count(); ++i) {
    if (!std::isfinite(array.At(i)))
      Fail("{} has an element that is not finite in {}", tensor.name, Name(encoding.dtype));
  }
  if (encoding.quantize == nullptr) return file.Write({array.data(), static_cast<size_t>(array.bytes())});
  std::vector<std::byte> blocks(BytesOf(tensor));
  for (int64_t i = 0; i < array.count() / kBlock; ++i) {
    encoding.quantize(&array.floats()[i * kBlock], &blocks[i * encoding.block_bytes]);
  }
  file.Write(blocks);
}

void WriteAll(const Path& path, const Fields& fields, std::span<const Tensor> tensors) {
  std::string header = "GGUF";
  Put(header, uint32_t{3}, uint64_t{tensors.size()}, fields.size());
  header += fields.bytes();
  int64_t offset = 0;
  for (const Tensor& tensor : tensors) {
    PutText(header, tensor.name);
    Put(header, static_cast<uint32_t>(tensor.shape.size()));
    for (const int64_t size : std::views::reverse(tensor.shape)) Put(header, size);
    Put(header, tensor.encoding->type, offset);
    offset += BytesOf(tensor) + Padding(BytesOf(tensor));
  }
  File file(path, File::Mode::kCreate);
  file.Write(header + std::string(Padding(std::ssize(header)), '\0'));
  for (const Tensor& tensor : tensors) {
    WriteElements(tensor, file);
    file.Write(std::string(Padding(BytesOf(tensor)), '\0'));
  }
  file.Sync();
}

}  // namespace

void Fields::Start(std::string_view key, uint32_t type) {
  ++size_;
  PutText(bytes_, key);
  Put(bytes_, type);
}

void Fields::Count(std::string_view key, int64_t value) {
  Start(key, kUint32);
  Put(bytes_, static_cast<uint32_t>(value));
}

void Fields::Number(std::string_view key, double value) {
  Start(key, kFloat32);
  Put(bytes_, static_cast<float>(value));
}

void Fields::Flag(std::string_view key, bool value) {
  Start(key, kBool);
  Put(bytes_, value);
}

void Fields::Text(std::string_view key, std::string_view value) {
  Start(key, kString);
  PutText(bytes_, value);
}

void Fields::List(std::string_view key, std::span<const std::string> values) {
  Start(key, kArray);
  Put(bytes_, kString, uint64_t{values.size()});
  for (const std::string& value : values) PutText(bytes_, value);
}

void Fields::List(std::string_view key, std::span<const float> values) {
  Start(key, kArray);
  Put(bytes_, kFloat32, uint64_t{values.size()});
  for (const float value : values) Put(bytes_, value);
}

void Fields::List(std::string_view key, std::span<const int32_t> values) {
  Start(key, kArray);
  Put(bytes_, kInt32, uint64_t{values.size()});
  for (const int32_t value : values) Put(bytes_, value);
}

const Encoding& FindEncoding(std::string_view name) {
  const Encoding* found = std::ranges::find(kEncodings, name, &Encoding::name);
  Require(found != std::end(kEncodings), "GGUF has no {}", name);
  return *found;
}

void WriteFile(const Path& path, const Fields& fields, std::span<const Tensor> tensors) {
  if (IsUrl(path)) return WriteAll(path, fields, tensors);
  const Path draft = path.native() + ".partial";
  MakeFolder(absolute(path).parent_path());
  try {
    WriteAll(draft, fields, tensors);
  } catch (...) {
    RemoveAll(draft);
    throw;
  }
  std::filesystem::rename(draft, path);
}

}  // namespace weft::gguf
