#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

namespace weft::view {

struct Record {
  int64_t step = 0;
  bool is_wefts = false;
  std::string_view run_name;
  std::vector<std::pair<std::string_view, double>> metrics;  // The numbers whose tags have a slash.
};

// Reads a line of Weft's or MaxText's metrics, where null, NaN and Infinity are numbers too.
class RecordParser {
 public:
  RecordParser();
  ~RecordParser();

  // Null unless the line is an object with a step. The record lasts until the next call.
  const Record* Parse(std::string_view line);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace weft::view
