#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

namespace weft::view {

// A whole log, or about `most_bytes` of one that is longer: its start, its end, and what was not routine between them.
class LogExcerpt {
 public:
  explicit LogExcerpt(size_t most_bytes) : third_(most_bytes / 3) {}

  void Add(std::string_view line, bool routine);
  std::string Finish() &&;

 private:
  void Keep(std::string_view line);

  size_t third_;
  std::string kept_;
  std::deque<std::pair<std::string, bool>> tail_;
  size_t tail_bytes_ = 0;
  int64_t left_out_ = 0;
  size_t bytes_ = 0;
};

}  // namespace weft::view
