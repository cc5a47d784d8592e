#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "weft/base/thread_pool.h"
#include "weft/data/batch.h"
#include "weft/data/mixture.h"
#include "weft/data/rows.h"

namespace weft {

struct RowOptions {
  int64_t length = 0;
  bool shuffle = true;
  uint64_t seed = 0;
  int64_t epochs = 1;  // 0 is for ever.
  int threads = 0;     // That read a batch; 0 is as suits the sources.
};

struct RowSource {
  std::shared_ptr<const Rows> rows;
  double weight = 1;  // Its share of the rows.
  std::string name;
};

// Batches from one source of rows, or from a mixture. A batch may have any number of rows, and runs on from one epoch
// into the next. What a row holds follows from its number alone, so that number is all the state.
class RowBatches final : public BatchSource {
 public:
  // Writes a row's attachments into its part of each of the extras, which are zeros. Threads may call it at once.
  using FillExtras = std::function<void(std::span<const PlacedAttachments>, std::span<const Array>)>;

  RowBatches(std::vector<RowSource> sources, RowOptions options);

  // Without this, a batch's extras are left as they are.
  void FillExtrasWith(FillExtras fill) { fill_extras_ = std::move(fill); }
  bool fills_extras() const override { return fill_extras_ != nullptr; }

  // The most that any row has.
  ByKind MostPieces() const;

  const std::vector<RowSource>& sources() const { return sources_; }
  const Mixture& mixture() const { return mixture_; }

  // The rows before any source would begin one more pass than `epochs`.
  int64_t RowsIn(int64_t epochs) const;

  // Of the sources' tokens.
  std::string Fingerprint() const;

  bool Next(Batch& batch) override;
  std::string Position() const override;
  void Seek(std::string_view position) override;

 private:
  void ReadRow(int64_t number, const Batch& batch, int64_t place) const;

  std::vector<RowSource> sources_;
  RowOptions options_;
  Mixture mixture_;
  int64_t rows_per_epoch_, end_;
  ThreadPool readers_;
  FillExtras fill_extras_;
  int64_t next_row_ = 0;  // Counted over all epochs.
};

}  // namespace weft
