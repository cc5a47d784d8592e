#pragma once

#include "weft/view/series.h"

namespace weft::view {

// A figure and its standard error.
struct Estimate {
  double value, error;
};

std::vector<double> FiniteValues(std::span<const Point> series);

// Each needs at least one value.
Estimate Mean(const std::vector<double>& values);
Estimate Median(std::vector<double> values);

// The standard deviation, found so that a few outliers do not change it. 0 for no values.
double Spread(std::vector<double> values);

// The same about a trend, from the changes between neighbours.
double Jitter(std::span<const Point> series);

}  // namespace weft::view
