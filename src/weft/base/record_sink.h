#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "weft/base/error.h"

namespace weft {

constexpr int64_t kMostRecordBytes = 64 << 20;

// What a record holds in the column that is read: text, token ids, or nothing. For a sink that takes whole
// records, the text is the record as a JSON object.
struct Cell {
  std::string_view text;
  std::span<const int64_t> ids;
};

// Where the reader of a data format puts its records. `place` is a line or a record's number, from 1.
class RecordSink {
 public:
  explicit RecordSink(std::string_view column, bool whole = false) : column_(column), whole_(whole) {}
  virtual ~RecordSink() = default;

  std::string_view column() const { return column_; }
  bool whole() const { return whole_; }

  virtual void Add(int64_t place, Cell cell) = 0;
  // For a bad record after which the file can be read on. Throws unless the user allows one more.
  virtual void Skip(int64_t place, std::string_view fault) = 0;
  // How much of the file is read, from 0 to 1.
  virtual void Reach(double share) = 0;

  // Adds the Cell that `parse` returns, or skips the record if that throws.
  void Parse(int64_t place, const auto& parse) {
    Cell cell;
    try {
      cell = parse();
    } catch (const Error& error) {
      return Skip(place, error.what());
    }
    Add(place, cell);
  }

  // The message for a record or a table that has only the columns `found`.
  std::string Lacks(std::string_view holder, const auto& found) const {
    constexpr int kMostShown = 100;
    std::string names;
    for (int shown = 0; const std::string_view name : found) {
      if (++shown <= kMostShown) names += fmt::format("{}{:.80?}", shown > 1 ? ", " : "", name);
      if (shown == kMostShown + 1) names += ", ...";
    }
    return fmt::format(
        "there is no column {:?}; this {} has [{}]. Name the one with the text in train_data_columns or "
        "eval_data_columns",
        column_, holder, names);
  }

  // The message for a column that holds `what`.
  std::string Holds(std::string_view what) const {
    return fmt::format("the column {:?} holds {:.100}, not a string or a list of token ids", column_, what);
  }

 private:
  std::string_view column_;
  bool whole_;
};

}  // namespace weft
