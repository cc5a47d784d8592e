#include "weft/pretrained/hub_tensor.h"

#include <algorithm>
#include <utility>

#include "weft/base/error.h"

namespace weft {
namespace {

// Rows, or columns, that both a piece of ours and a band of theirs have.
struct Lines {
  std::vector<int64_t> ours, theirs;  // The number of each in the piece, and in their tensor.
  int64_t held = 1;                   // By the piece.
  int64_t first = 0, extent = 0;      // The range that `theirs` spans.
};

// Of the piece's axes from `begin` to `end`, flattened, the `count` lines of the whole weight from `first` on. `place`
// maps the number of one among those to theirs.
template <class Where>
Lines LinesOf(const Piece& piece, const Shape& whole, size_t begin, size_t end, int64_t first, int64_t count,
              const Where& place) {
  Lines lines;
  std::vector<std::pair<int64_t, int64_t>> found{{0, 0}};  // In the whole, and in the piece.
  int64_t inner = 1;
  for (size_t axis = begin; axis < end; ++axis) inner *= whole[axis];
  for (size_t axis = begin; axis < end; ++axis) {
    const int64_t size = piece.array.shape()[axis];
    inner /= whole[axis];
    lines.held *= size;
    for (const auto& [in_whole, in_piece] : std::exchange(found, {})) {
      for (int64_t i = 0; i < size; ++i) {
        const int64_t line = in_whole * whole[axis] + piece.offset[axis] + i;
        if ((line + 1) * inner > first && line * inner < first + count) found.emplace_back(line, in_piece * size + i);
      }
    }
  }
  for (const auto& [in_whole, in_piece] : found) {
    lines.ours.push_back(in_piece);
    lines.theirs.push_back(place(in_whole - first));
  }
  if (lines.theirs.empty()) return lines;
  lines.first = std::ranges::min(lines.theirs);
  lines.extent = std::ranges::max(lines.theirs) + 1 - lines.first;
  return lines;
}

struct Overlap {
  Lines rows, columns;
};

Overlap OverlapOf(const HubTensor& tensor, const HubTensor::Band& band, int64_t plane, const Piece& piece,
                  const Shape& whole) {
  size_t split = whole.size();  // A row of the band spans the axes from here on.
  for (int64_t length = 1; length < band.stride;) length *= whole[--split];
  const auto column_of = [&](int64_t column) {
    const int64_t head = band.interleaved_head;
    if (head != 0) {
      const int64_t run = band.they_interleave ? head / 2 : 2;
      column = column / head * head + column % run * (head / run) + column % head / run;
    }
    return band.first_column + column * band.column_step;
  };
  return {LinesOf(piece, whole, 0, split, band.start / band.stride + plane * tensor.rows, tensor.rows, std::identity()),
          LinesOf(piece, whole, split, whole.size(), band.start % band.stride, band.columns, column_of)};
}

// Calls visit(index in our piece, their row, their column) for each element, by tiles, since one of the two may go
// against its grain.
template <class Visit>
void ForEachElement(const Overlap& overlap, ThreadPool& pool, const Visit& visit) {
  constexpr int64_t kTile = 32;
  const Lines& rows = overlap.rows;
  const Lines& columns = overlap.columns;
  pool.ForRanges(std::ssize(columns.ours), kTile, [&](int64_t begin, int64_t end, int) {
    for (int64_t top = 0; top < std::ssize(rows.ours); top += kTile) {
      for (int64_t c = begin; c < end; ++c) {
        for (int64_t r = top; r < std::min<int64_t>(top + kTile, std::ssize(rows.ours)); ++r) {
          visit(rows.ours[r] * columns.held + columns.ours[c], rows.theirs[r], columns.theirs[c]);
        }
      }
    }
  });
}

// An index or a size, in the order of the tensor's axes. `unit` is what an axis of size 1 has.
Shape AsStored(const HubTensor& tensor, int64_t plane, int64_t row, int64_t column, int64_t unit) {
  if (tensor.vector) return tensor.scalar ? Shape() : Shape{column};
  if (!tensor.window.empty()) {
    Shape stored{column};
    for (const int64_t size : tensor.window) stored.push_back(unit * size);
    return stored;
  }
  Shape stored = tensor.transposed ? Shape{column, row} : Shape{row, column};
  if (tensor.depthwise) stored.insert(stored.begin() + 1, unit);
  if (tensor.planes > 0) stored.insert(stored.begin(), plane);
  return stored;
}

// What one piece of ours has of one of their matrices.
void ImportPart(const HubTensor& tensor, const HubTensor::Band& band, int64_t plane, const HubTensor::ReadBox& read,
                const Piece& piece, const Shape& whole, ThreadPool& pool) {
  const Overlap overlap = OverlapOf(tensor, band, plane, piece, whole);
  const bool all_rows = !tensor.window.empty();  // A range of them would be no box.
  const int64_t top = all_rows ? 0 : overlap.rows.first;
  const int64_t left = overlap.columns.first;
  const int64_t height = all_rows ? tensor.rows : overlap.rows.extent;
  const int64_t width = overlap.columns.extent;
  if (height == 0 || width == 0) return;
  const Array box = read(AsStored(tensor, plane, top, left, 0), AsStored(tensor, 1, height, width, 1));
  const auto copy = [&](const auto& element) {
    ForEachElement(overlap, pool, [=, transposed = tensor.transposed](int64_t i, int64_t row, int64_t column) {
      element(i, transposed ? (column - left) * height + row - top : (row - top) * width + column - left);
    });
  };
  const auto copy_bits = [&]<class Bits>(Bits) {
    copy([to = reinterpret_cast<Bits*>(piece.array.data()), from = reinterpret_cast<const Bits*>(box.data())](
             int64_t i, int64_t j) { to[i] = from[j]; });
  };
  if (box.dtype() != piece.array.dtype() || band.shift != 0 || band.gain != 1) {
    copy([&](int64_t i, int64_t j) { piece.array.Set(i, (box.At(j) - band.shift) / band.gain); });
  } else {
    SizeOf(box.dtype()) == 2 ? copy_bits(uint16_t()) : copy_bits(uint32_t());
  }
}

}  // namespace

Shape HubTensor::shape() const { return AsStored(*this, planes, rows, columns, 1); }

bool HubTensor::Computed() const {
  return std::ranges::any_of(
      bands, [](const Band& band) { return band.gain != 1 || band.shift != 0 || !band.row_gains.empty(); });
}

void HubTensor::Import(const ReadBox& read, const NamedPieces& into, ThreadPool& pool) const {
  for (const Band& band : bands) {
    Require(band.row_gains.empty(), "transformers has no tensor for {}", band.row_gains);
    const Pieces& weight = into.at(band.weight);
    for (int64_t plane = 0; plane < std::max<int64_t>(planes, 1); ++plane) {
      for (const Piece& piece : weight.local) ImportPart(*this, band, plane, read, piece, weight.shape, pool);
    }
  }
}

Array HubTensor::Export(const NamedArrays& ours, DType dtype, ThreadPool& pool) const {
  Array theirs(learned ? dtype : kF32, shape());
  for (const Band& band : bands) {
    const Array& weight = ours.at(band.weight);
    const Array* row_gains = band.row_gains.empty() ? nullptr : &ours.at(band.row_gains);
    const double shift = band.shift == 0 ? -0.0 : band.shift;  // Adding +0 would change the bits of -0.
    for (int64_t plane = 0; plane < std::max<int64_t>(planes, 1); ++plane) {
      const Overlap overlap = OverlapOf(*this, band, plane, Whole(weight).local[0], weight.shape());
      ForEachElement(overlap, pool, [&](int64_t i, int64_t row, int64_t column) {
        const double gain = band.gain * (row_gains != nullptr ? row_gains->At(i / band.stride) : 1);
        theirs.Set(plane * rows * columns + (transposed ? column * rows + row : row * columns + column),
                   weight.At(i) * gain + shift);
      });
    }
  }
  return theirs;
}

}  // namespace weft
