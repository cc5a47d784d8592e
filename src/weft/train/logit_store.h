#pragma once

#include <array>
#include <map>

#include "weft/base/files.h"
#include "weft/data/batch.h"

namespace weft {

// A folder of a teacher's largest logits. A row is found by its tokens, so no change of order, batch or mesh can pair
// it with another's logits. They are the extras of a batch.
class LogitStore {
 public:
  // `teacher` is its fingerprint.
  LogitStore(Path folder, std::string teacher);

  // Learns what the folder holds now.
  void List();

  // Whether it has every row of the batch that needs logits.
  bool Has(const Batch& batch) const;
  void Read(Batch& batch) const;

  // Takes the rows that it lacks, and writes a file when there are enough or at Flush.
  void Add(const Batch& batch);
  void Flush();

 private:
  using Key = std::array<int32_t, 4>;
  struct Place {
    size_t file;
    int64_t row;
  };
  struct Row {
    Key key;
    Array ids, logits;
  };

  // Of the rows that have a scored token, by their place in the batch.
  std::map<int64_t, Key> KeysOf(const Batch& batch) const;

  Path folder_;
  std::string teacher_;
  std::vector<Path> files_;
  std::map<Key, Place> places_;
  std::vector<Row> unwritten_;
};

}  // namespace weft
