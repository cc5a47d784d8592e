#include "weft/train/snapshot.h"

#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace weft {
namespace {

constexpr int64_t kTaskBytes = 4 << 20;

struct Task {
  std::byte* to;
  const std::byte* from;
  int64_t bytes;
};

// Past the cache, which spares reading `to` first. memcpy does that only for blocks larger than most tensors.
void Copy(const Task& task) {
  int64_t at = 0;
#ifdef __SSE2__
  // NOLINTBEGIN(portability-simd-intrinsics)
  for (; at + 64 <= task.bytes; at += 64) {
    const auto* from = reinterpret_cast<const __m128i*>(task.from + at);
    auto* to = reinterpret_cast<__m128i*>(task.to + at);  // An array begins on a cache line.
    for (int i = 0; i < 4; ++i) _mm_stream_si128(to + i, _mm_loadu_si128(from + i));
  }
  _mm_sfence();
  // NOLINTEND(portability-simd-intrinsics)
#endif
  std::memcpy(task.to + at, task.from + at, task.bytes - at);
}

}  // namespace

Snapshot::Snapshot(const TrainState& like, bool with_replicas, int threads)
    : with_replicas_(with_replicas), copy_(like), pool_(threads) {
  for (NamedPieces* tensors : {&copy_.weights, &copy_.optimizer}) {
    for (auto& [name, pieces] : *tensors) {
      std::erase_if(pieces.local, [&](const Piece& piece) { return !Holds(piece); });
      for (Piece& piece : pieces.local) piece.array = arrays_.emplace_back(pieces.dtype, piece.array.shape());
    }
  }
}

void Snapshot::Prepare() const {
  for (const Array& array : arrays_) std::memset(array.data(), 0, array.bytes());
}

const TrainState& Snapshot::Take(const TrainState& state) {
  std::vector<Task> tasks;
  auto to = arrays_.begin();
  for (const NamedPieces* tensors : {&state.weights, &state.optimizer}) {
    for (const auto& [name, pieces] : *tensors) {
      for (const Piece& piece : pieces.local) {
        if (!Holds(piece)) continue;
        for (int64_t at = 0; at < to->bytes(); at += kTaskBytes) {
          tasks.push_back({to->data() + at, piece.array.data() + at, std::min(kTaskBytes, to->bytes() - at)});
        }
        ++to;
      }
    }
  }
  pool_.For(std::ssize(tasks), [&](int64_t i, int) { Copy(tasks[i]); });
  return copy_;
}

}  // namespace weft
