#include "weft/view/statistics.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace weft::view {
namespace {

// Both hold for a normal distribution.
constexpr double kDeviationsInMedianDistance = 1.4826;
constexpr double kMedianErrorOverMeans = 1.2533;

double Middle(std::vector<double>& values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return values.size() % 2 == 1 ? *middle : std::midpoint(*middle, *std::max_element(values.begin(), middle));
}

}  // namespace

std::vector<double> FiniteValues(std::span<const Point> series) {
  std::vector<double> values;
  values.reserve(series.size());
  for (const Point& point : series) {
    if (std::isfinite(point.value)) values.push_back(point.value);
  }
  return values;
}

Estimate Mean(const std::vector<double>& values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return {mean, count > 1 ? std::sqrt(squares / (count - 1) / count) : 0};
}

Estimate Median(std::vector<double> values) {
  return {Middle(values), kMedianErrorOverMeans * Spread(values) / std::sqrt(values.size())};
}

double Spread(std::vector<double> values) {
  std::erase_if(values, [](double value) { return !std::isfinite(value); });
  if (values.empty()) return 0;
  const double middle = Middle(values);
  for (double& value : values) value = std::abs(value - middle);
  return kDeviationsInMedianDistance * Middle(values);
}

double Jitter(std::span<const Point> series) {
  std::vector<double> changes;
  for (size_t i = 1; i < series.size(); ++i) changes.push_back(series[i].value - series[i - 1].value);
  return Spread(std::move(changes)) / std::numbers::sqrt2;
}

}  // namespace weft::view
