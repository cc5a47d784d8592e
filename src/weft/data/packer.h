#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <set>
#include <span>
#include <utility>
#include <vector>

namespace weft {

// Part of a document: `length` inputs from the token `first` on.
struct Segment {
  int64_t first;
  int64_t length;
};

enum class PackingType : uint8_t {
  kFirstFit,  // A piece goes into the oldest recent row that has room for it,
  kBestFit,   // or into the fullest,
  kConcat,    // or into the newest, and what does not fit there starts the next.
};

// Puts pieces into rows, which come out in the order of their first pieces.
class Packer {
 public:
  using EmitRow = std::function<void(std::span<const Segment>)>;

  // There is no limit to the segments of a row unless `max_segments` is positive.
  Packer(PackingType packing, int64_t length, int64_t max_segments, EmitRow emit)
      : packing_(packing), length_(length), max_segments_(max_segments), emit_(std::move(emit)) {}

  // Only kConcat takes a piece that is longer than a row.
  void Add(Segment piece);
  void Finish();

 private:
  struct OpenRow {
    std::vector<Segment> pieces;
    int64_t room;  // 0 once it takes no more.
  };

  int64_t FindRow(int64_t length) const;
  void EmitOldest();

  PackingType packing_;
  int64_t length_;
  int64_t max_segments_;
  EmitRow emit_;
  std::deque<OpenRow> rows_;
  int64_t emitted_ = 0;
  std::set<std::pair<int64_t, int64_t>> open_;  // The room and the number of each row that has room.
};

}  // namespace weft
