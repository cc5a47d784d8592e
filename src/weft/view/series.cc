#include "weft/view/series.h"

#include <algorithm>

#include "weft/base/error.h"

namespace weft::view {
namespace {

constexpr size_t kMostTags = 4096;
constexpr int64_t kMostValues = 200'000'000;

}  // namespace

void CurveCollector::Add(std::string_view tag, Point point) {
  // Weft writes a record's tags in order, which saves the search.
  if (expected_ == curves_.end() || expected_->first != tag) expected_ = curves_.find(tag);
  if (expected_ == curves_.end()) {
    Require(curves_.size() < kMostTags, "a report shows at most {} metrics of a run", kMostTags);
    expected_ = curves_.emplace(tag, Series()).first;
  }
  Require(++count_ <= kMostValues, "a report reads at most {} values of a run. Name its log alone", kMostValues);
  highest_ = std::max(highest_, point.step);
  (expected_++)->second.push_back(point);
}

void CurveCollector::DropFrom(int64_t step) {
  if (step > highest_) return;
  for (auto& [tag, series] : curves_) std::erase_if(series, [&](const Point& point) { return point.step >= step; });
  highest_ = step - 1;
}

Curves CurveCollector::Finish() && {
  std::erase_if(curves_, [](const auto& curve) { return curve.second.empty(); });
  for (auto& [tag, series] : curves_) {
    if (std::ranges::adjacent_find(series, std::greater_equal(), &Point::step) == series.end()) continue;
    std::ranges::reverse(series);
    std::ranges::stable_sort(series, {}, &Point::step);
    series.erase(std::ranges::unique(series, {}, &Point::step).begin(), series.end());
  }
  return std::move(curves_);
}

std::span<const Point> Between(std::span<const Point> series, int64_t first, int64_t last) {
  const auto begin = std::ranges::lower_bound(series, first, {}, &Point::step);
  return {begin, std::ranges::upper_bound(begin, series.end(), last, {}, &Point::step)};
}

Series Subtract(std::span<const Point> b, std::span<const Point> a) {
  Series difference;
  auto other = a.begin();
  for (const Point& point : b) {
    while (other != a.end() && other->step < point.step) ++other;
    if (other != a.end() && other->step == point.step) difference.push_back({point.step, point.value - other->value});
  }
  return difference;
}

}  // namespace weft::view
