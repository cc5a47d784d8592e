#include "weft/view/log_excerpt.h"

#include <fmt/format.h>

#include <utility>

#include "weft/report/table.h"

namespace weft::view {

void LogExcerpt::Add(std::string_view line, bool routine) {
  constexpr size_t kLongest = 20'000;
  std::string text = fmt::format("{}{}\n", line.substr(0, kLongest), line.size() > kLongest ? " ⋯" : "");
  bytes_ += text.size();
  if (bytes_ <= third_) return Keep(text);
  tail_bytes_ += text.size();
  tail_.emplace_back(std::move(text), routine);
  for (; bytes_ > 3 * third_ && tail_bytes_ > third_ && tail_.size() > 1; tail_.pop_front()) {
    const auto& [oldest, dull] = tail_.front();
    tail_bytes_ -= oldest.size();
    if (dull || kept_.size() > 2 * third_) {
      ++left_out_;
    } else {
      Keep(oldest);
    }
  }
}

void LogExcerpt::Keep(std::string_view line) {
  if (left_out_ > 0) kept_ += fmt::format("⋯ {} lines are left out ⋯\n", WithCommas(std::exchange(left_out_, 0)));
  kept_ += line;
}

std::string LogExcerpt::Finish() && {
  for (const auto& [line, routine] : tail_) Keep(line);
  return std::move(kept_);
}

}  // namespace weft::view
