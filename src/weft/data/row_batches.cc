#include "weft/data/row_batches.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <nlohmann/json.hpp>

#include "weft/base/error.h"
#include "weft/data/permutation.h"

namespace weft {
namespace {

constexpr int kRequestsAtOnce = 16;

Mixture MixtureOf(const std::vector<RowSource>& sources) {
  std::vector<double> weights(sources.size());
  std::ranges::transform(sources, weights.begin(), &RowSource::weight);
  return Mixture(weights);
}

int ReadersFor(const std::vector<RowSource>& sources) {
  int readers = 1;
  for (const RowSource& source : sources) {
    if (source.rows->remote()) return kRequestsAtOnce;
    if (source.rows->facts().attachments != ByKind{}) readers = std::min(AvailableCores(), kRequestsAtOnce);
  }
  return readers;
}

}  // namespace

RowBatches::RowBatches(std::vector<RowSource> sources, RowOptions options)
    : sources_(std::move(sources)),
      options_(options),
      mixture_(MixtureOf(sources_)),
      rows_per_epoch_(RowsIn(1)),
      end_(options.epochs > 0 ? RowsIn(options.epochs) : INT64_MAX),
      readers_(options.threads > 0 ? options.threads : ReadersFor(sources_)) {}

int64_t RowBatches::RowsIn(int64_t epochs) const {
  std::vector<int64_t> limits;
  for (const RowSource& source : sources_) {
    const int64_t rows = source.rows->facts().rows;
    limits.push_back(std::min(epochs, INT64_MAX / rows) * rows);
  }
  return mixture_.PlacesWithin(limits);
}

ByKind RowBatches::MostPieces() const {
  ByKind most{};
  for (const RowSource& source : sources_) {
    const ByKind& own = source.rows->facts().most_pieces;
    most = {std::max(most[0], own[0]), std::max(most[1], own[1])};
  }
  return most;
}

std::string RowBatches::Fingerprint() const {
  std::string all;
  for (const RowSource& source : sources_) all += (all.empty() ? "" : " ") + source.rows->facts().fingerprint;
  return all;
}

// Each source goes through its own epochs.
void RowBatches::ReadRow(int64_t number, const Batch& batch, int64_t place) const {
  const auto [source, turn] = mixture_.At(number);
  const Rows& rows = *sources_[source].rows;
  const int64_t count = rows.facts().rows;
  Random order = Random(options_.seed).Fork("rows").Fork(turn / count);
  if (source > 0) order = order.Fork(source);
  const auto part = [&](const Array& array) { return array.ints().subspan(place * options_.length, options_.length); };
  const int64_t row = options_.shuffle ? Permute(order, count, turn % count) : turn % count;
  rows.Read(row,
            {part(batch.inputs), part(batch.targets), part(batch.positions), part(batch.segments), part(batch.scored)});
  if (!fill_extras_ || batch.extras.empty() || rows.facts().attachments == ByKind{}) return;
  std::vector<Array> extras;
  for (const Array& extra : batch.extras) extras.push_back(extra.Rows(place, place + 1));
  fill_extras_(rows.AttachmentsOf(row), extras);
}

bool RowBatches::Next(Batch& batch) {
  // Every process sees the same end, and one whose rows all lie past it gets padding.
  const int64_t left = end_ - next_row_;
  if (left <= 0) return false;
  const Shape& shape = batch.inputs.shape();
  Require(shape[1] == options_.length, "the data has rows of {} tokens, not {}", options_.length, shape[1]);
  for (const Array* array : {&batch.inputs, &batch.targets, &batch.positions, &batch.segments, &batch.scored}) {
    std::ranges::fill(array->ints(), 0);
  }
  if (fill_extras_) {
    for (const Array& extra : batch.extras) std::fill_n(extra.data(), extra.bytes(), std::byte{});
  }
  std::atomic_flag failed;
  std::exception_ptr fault;
  readers_.For(std::ranges::lower_bound(batch.rows, left) - batch.rows.begin(), [&](int64_t place, int /*thread*/) {
    try {
      if (!failed.test()) ReadRow(next_row_ + batch.rows[place], batch, place);
    } catch (const std::exception&) {  // Nothing may be thrown on the pool.
      if (!failed.test_and_set()) fault = std::current_exception();
    }
  });
  if (fault) std::rethrow_exception(fault);
  next_row_ += std::min(batch.total_rows, left);
  return true;
}

std::string RowBatches::Position() const {
  const int64_t rows = rows_per_epoch_;
  return fmt::format(R"({{"epoch":{},"row":{},"rows_per_epoch":{}}})", next_row_ / rows, next_row_ % rows, rows);
}

void RowBatches::Seek(std::string_view position) {
  const auto parsed = nlohmann::json::parse(position, nullptr, /*allow_exceptions=*/false);
  const auto field = [&](const char* name, int64_t bound) {
    Require(parsed.contains(name) && parsed[name].is_number_unsigned() &&
                parsed[name].get<uint64_t>() < static_cast<uint64_t>(bound),
            "{} is not a position in text data", position);
    return parsed[name].get<int64_t>();
  };
  const int64_t rows = rows_per_epoch_;
  const int64_t rows_then = field("rows_per_epoch", INT64_MAX);
  Require(rows_then == rows,
          "the saved position is in data of {} rows an epoch, but this data has {}. Restore the files and the settings "
          "that the run began with, or start a new run",
          rows_then, rows);
  next_row_ = field("epoch", INT64_MAX / 2 / rows) * rows + field("row", rows);
}

}  // namespace weft
