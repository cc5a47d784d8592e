#include "weft/pretrained/stored_tensors.h"

#include <fmt/ranges.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstring>

namespace weft {
namespace {

FileTensor Plain(const WeightFiles& files, const std::string& name) {
  const WeightFiles::Entry& entry = files.entries().at(name);
  Require(entry.dtype && IsFloat(*entry.dtype),
          "tensor '{}' is {}, and Weft reads only floats of 16 or 32 bits, or what quantization_config describes", name,
          entry.code);
  return {entry.dtype, entry.shape, entry.Describe(),
          [&files, name, dtype = *entry.dtype](const Shape& offset, const Shape& shape) {
            const Array box(dtype, shape);
            files.ReadOverlap(name, Shape(shape.size()), {box, offset});
            return box;
          }};
}

// DeepSeek V4's table of experts.
FileTensor Integers(const WeightFiles& files, const std::string& name) {
  const WeightFiles::Entry& entry = files.entries().at(name);
  Require(entry.shape.size() == 2 && entry.bytes == 8 * Count(entry.shape), "tensor '{}' is {}, and not a table", name,
          entry.Describe());
  const auto read = [&files, name, columns = entry.shape[1]](const Shape& offset, const Shape& shape) {
    const auto bytes = files.Map(name);
    const Array box(kF32, shape);
    for (int64_t i = 0; i < box.count(); ++i) {
      int64_t number = 0;
      std::memcpy(&number, bytes.get() + 8 * ((offset[0] + i / shape[1]) * columns + offset[1] + i % shape[1]), 8);
      box.Set(i, static_cast<double>(number));
    }
    return box;
  };
  return {std::nullopt, entry.shape, entry.Describe(), read};
}

std::array<float, 256> E4M3Values() {
  std::array<float, 256> values{};
  for (int code = 0; code < 128; ++code) {
    const int exponent = code >> 3;
    const auto fraction = static_cast<float>(code & 7);
    values[code] = exponent == 0 ? std::ldexp(fraction, -9) : std::ldexp(8 + fraction, exponent - 10);
    if (code == 127) values[code] = NAN;
    values[code + 128] = -values[code];
  }
  return values;
}

// A matrix, or a stack of them, in which each block has a scale.
FileTensor BlockScaled(const WeightFiles& files, const std::string& name, const std::string& scales_name,
                       const Shape& block) {
  const WeightFiles::Entry& entry = files.entries().at(name);
  const Shape& whole = entry.shape;
  Require(entry.code == "F8_E4M3" && (whole.size() == 2 || whole.size() == 3) && entry.bytes == Count(whole),
          "tensor '{}' has scales, so it should be a matrix of F8_E4M3, but is {}", name, entry.Describe());
  const size_t rows = whole.size() - 2;
  Shape blocks = whole;
  for (const size_t i : {0, 1}) blocks[rows + i] = (whole[rows + i] + block[i] - 1) / block[i];
  const FileTensor scales = Plain(files, scales_name);
  Require(scales.shape == blocks, "tensor '{}' is {}, and with weight_block_size [{}] should be [{}]", scales_name,
          scales.description, fmt::join(block, ", "), fmt::join(blocks, ", "));

  const auto read = [=, &files](const Shape& offset, const Shape& shape) {
    static const std::array<float, 256> values = E4M3Values();
    const auto bytes = files.Map(name);
    const Array factors = scales.read(Shape(blocks.size()), blocks).As(kF32);
    const Array box(kF32, shape);
    for (int64_t line = 0; line < box.count() / shape.back(); ++line) {
      const int64_t plane = rows == 0 ? 0 : offset[0] + line / shape[rows];
      const int64_t row = offset[rows] + line % shape[rows];
      const std::byte* codes = bytes.get() + (plane * whole[rows] + row) * whole.back();
      const float* factor = factors.floats().data() + (plane * blocks[rows] + row / block[0]) * blocks.back();
      float* out = box.floats().data() + line * shape.back();
      for (int64_t column = offset.back(); column < offset.back() + shape.back(); ++column) {
        *out++ = values[std::to_integer<int>(codes[column])] * factor[column / block[1]];
      }
    }
    return box;
  };
  return {std::nullopt, whole, entry.Describe(), read};
}

// The experts' matrices [experts, inputs, outputs] in MXFP4, stored by output: 32 inputs share a power of two, and each
// byte has two of them, the earlier in its low half.
FileTensor Mxfp4(const WeightFiles& files, const std::string& name) {
  constexpr int64_t kBlock = 32;
  const std::string blocks_name = name + "_blocks";
  const std::string scales_name = name + "_scales";
  const WeightFiles::Entry& blocks = files.entries().at(blocks_name);
  const WeightFiles::Entry& scales = files.entries().at(scales_name);
  const Shape& grid = scales.shape;
  Require(
      blocks.code == "U8" && scales.code == "U8" && grid.size() == 3 && scales.bytes == Count(grid) &&
          blocks.shape == Shape{grid[0], grid[1], grid[2], kBlock / 2} && blocks.bytes == Count(blocks.shape),
      "tensors '{}' and '{}' are {} and {}, and should be U8[experts, outputs, blocks, 16] and U8[experts, outputs, "
      "blocks]",
      blocks_name, scales_name, blocks.Describe(), scales.Describe());

  const auto read = [=, &files](const Shape& offset, const Shape& shape) {
    constexpr std::array<float, 16> kValues{0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0F, -0.5, -1, -1.5, -2, -3, -4, -6};
    const auto codes = files.Map(blocks_name);
    const auto exponents = files.Map(scales_name);
    const Array box(kF32, shape);
    const std::span<float> out = box.floats();
    for (int64_t line = 0; line < shape[0] * shape[2]; ++line) {
      const int64_t plane = line / shape[2];
      const int64_t column = line % shape[2];
      const int64_t first = ((offset[0] + plane) * grid[1] + offset[2] + column) * grid[2] * kBlock + offset[1];
      for (int64_t row = 0; row < shape[1]; ++row) {
        const int64_t at = first + row;
        const int code = std::to_integer<int>(codes.get()[at / 2]) >> (at % 2 * 4) & 15;
        const int exponent = std::to_integer<int>(exponents.get()[at / kBlock]);
        const float scale = exponent == 255 ? NAN : std::bit_cast<float>(exponent == 0 ? 1 << 22 : exponent << 23);
        out[(plane * shape[1] + row) * shape[2] + column] = kValues[code] * scale;
      }
    }
    return box;
  };
  const Shape whole{grid[0], grid[2] * kBlock, grid[1]};
  return {std::nullopt, whole, fmt::format("MXFP4[{}]", fmt::join(whole, ", ")), read};
}

}  // namespace

std::map<std::string, FileTensor> StoredTensors(const WeightFiles& files, const HubQuantization& quantization,
                                                const std::function<bool(const std::string&)>& wanted) {
  constexpr std::string_view kScales = "_scale_inv";
  const bool fp8 = quantization.method == "fp8";
  const auto has = [&](const std::string& name) { return files.entries().contains(name); };
  std::map<std::string, FileTensor> tensors;
  for (const auto& [name, entry] : files.entries()) {
    if (!wanted(name) || (fp8 && name.ends_with(kScales) && has(name.substr(0, name.size() - kScales.size()))))
      continue;
    const std::string stem = name.substr(0, name.rfind('_'));
    if (quantization.method == "mxfp4" && (name.ends_with("_blocks") || name.ends_with("_scales")) &&
        has(stem + "_blocks") && has(stem + "_scales")) {
      Require(!has(stem), "tensor '{}' is there both in MXFP4 and as it is", stem);
      tensors[stem] = Mxfp4(files, stem);
      continue;
    }
    if (entry.code == "I64" && name.ends_with(".tid2eid")) {
      tensors[name] = Integers(files, name);
      continue;
    }
    const std::string scales = name + std::string(kScales);
    tensors[name] = fp8 && has(scales) ? BlockScaled(files, name, scales, quantization.block) : Plain(files, name);
  }
  return tensors;
}

}  // namespace weft
