#include "weft/data/packer.h"

#include <algorithm>

namespace weft {
namespace {

constexpr size_t kMostRowsHeld = 4096;

}  // namespace

// Its place in `rows_`, which is past the end if a new one is needed.
int64_t Packer::FindRow(int64_t length) const {
  const auto fullest = open_.lower_bound({packing_ == PackingType::kConcat ? 1 : length, 0});
  if (fullest == open_.end()) return std::ssize(rows_);
  if (packing_ != PackingType::kFirstFit) return fullest->second - emitted_;
  return std::ranges::find_if(rows_, [&](const OpenRow& row) { return row.room >= length; }) - rows_.begin();
}

void Packer::Add(Segment piece) {
  while (piece.length > 0) {
    const int64_t place = FindRow(piece.length);
    if (place == std::ssize(rows_)) rows_.push_back({{}, length_});
    OpenRow& row = rows_[place];
    open_.erase({row.room, emitted_ + place});
    const int64_t taken = std::min(piece.length, row.room);
    row.pieces.push_back({piece.first, taken});
    piece = {piece.first + taken, piece.length - taken};
    row.room = std::ssize(row.pieces) == max_segments_ ? 0 : row.room - taken;
    if (row.room > 0) open_.emplace(row.room, emitted_ + place);
    while (!rows_.empty() && (rows_.front().room == 0 || rows_.size() > kMostRowsHeld)) EmitOldest();
  }
}

void Packer::Finish() {
  while (!rows_.empty()) EmitOldest();
}

void Packer::EmitOldest() {
  emit_(rows_.front().pieces);
  open_.erase({rows_.front().room, emitted_++});
  rows_.pop_front();
}

}  // namespace weft
