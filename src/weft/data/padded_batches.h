#pragma once

#include <algorithm>
#include <array>
#include <memory>

#include "weft/data/batch.h"

namespace weft {

// The batches of `source` and after them, if it `pads`, batches of padding without end.
class PaddedBatches final : public BatchSource {
 public:
  PaddedBatches(std::shared_ptr<BatchSource> source, bool pads) : source_(std::move(source)), pads_(pads) {}

  bool Next(Batch& batch) override {
    if (source_->Next(batch)) return true;
    if (!pads_) return false;
    const auto clear = [](const Array& array) { std::fill_n(array.data(), array.bytes(), std::byte{}); };
    std::ranges::for_each(std::array{batch.inputs, batch.targets, batch.positions, batch.segments, batch.scored},
                          clear);
    std::ranges::for_each(batch.extras, clear);
    return true;
  }
  bool fills_extras() const override { return source_->fills_extras(); }
  std::string Position() const override { return source_->Position(); }
  void Seek(std::string_view position) override { source_->Seek(position); }

 private:
  std::shared_ptr<BatchSource> source_;
  bool pads_;
};

}  // namespace weft
