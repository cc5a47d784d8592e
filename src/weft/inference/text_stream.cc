#include "weft/inference/text_stream.h"

#include <algorithm>
#include <utility>

namespace weft {

std::string TextStream::Push(int32_t id) {
  held_ += decoder_.Push(id);
  size_t safe = std::string::npos;
  for (const std::string& stop : stop_strings_) safe = std::min(safe, held_.find(stop));
  stopped_ = safe != std::string::npos;
  if (!stopped_) {
    const auto starts_here = [&](const std::string& stop) {
      return stop.starts_with(std::string_view(held_).substr(safe));
    };
    for (safe = 0; safe < held_.size() && std::ranges::none_of(stop_strings_, starts_here);) ++safe;
  }
  std::string text = held_.substr(0, safe);
  held_.erase(0, safe);
  return text;
}

std::string TextStream::Finish() { return stopped_ ? "" : std::exchange(held_, {}) + decoder_.Finish(); }

}  // namespace weft
