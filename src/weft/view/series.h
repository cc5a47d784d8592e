#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft::view {

struct Point {
  int64_t step;
  double value;
  bool operator==(const Point&) const = default;
};
using Series = std::vector<Point>;                          // By step, each at most once.
using Curves = std::map<std::string, Series, std::less<>>;  // By tag.

constexpr std::string_view kLoss = "learning/loss";
constexpr std::string_view kSeconds = "perf/step_time_seconds";
constexpr std::string_view kTflops = "perf/per_device_tflops_per_sec";
constexpr std::string_view kTokens = "perf/per_device_tokens_per_sec";

// Takes values in any order. Of two for one tag and step, the later counts.
class CurveCollector {
 public:
  bool empty() const { return curves_.empty(); }
  void Add(std::string_view tag, Point point);
  void DropFrom(int64_t step);
  Curves Finish() &&;

 private:
  Curves curves_;
  Curves::iterator expected_ = curves_.end();
  int64_t count_ = 0;
  int64_t highest_ = INT64_MIN;
};

std::span<const Point> Between(std::span<const Point> series, int64_t first, int64_t last);

// b - a, at the steps that both have.
Series Subtract(std::span<const Point> b, std::span<const Point> a);

}  // namespace weft::view
