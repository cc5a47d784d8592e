#include "weft/view/parting.h"

#include <fmt/format.h>

#include <cmath>

#include "weft/report/table.h"

namespace weft::view {

Parting FindParting(const History& base, const History& run, double tolerance_percent) {
  const bool rounded = base.rounded || run.rounded;
  Parting parting;
  const Series differences = Subtract(run[kLoss], base[kLoss]);
  const Point* before = base[kLoss].data();
  double largest = 0;
  std::string losses;
  for (const auto& [step, difference] : differences) {
    while (before->step < step) ++before;
    const double size = std::abs(difference);
    if (size <= (rounded ? 0.00051 : 0)) continue;
    if (!parting.differs) parting.differs = step;
    if (size <= std::max(std::abs(before->value) * tolerance_percent / 100, rounded ? 0.0011 : 0)) {
      largest = std::max(largest, size);
      continue;
    }
    parting.parts = step;
    losses = fmt::format("{:.6g} against {:.6g}", Between(run[kLoss], step, step)[0].value, before->value);
    break;
  }

  const std::string steps = differences.size() == 1
                                ? "their one common step"
                                : fmt::format("all {} common steps", WithCommas(std::ssize(differences)));
  if (differences.empty()) {
    parting.words = "The losses have no step in common.";
  } else if (!parting.differs) {
    parting.words =
        fmt::format("The losses are the same on {}{}.", steps, rounded ? ", to a log's three decimals" : "");
  } else if (!parting.parts) {
    parting.words =
        fmt::format("The losses differ from step {}, but by at most {:.2g} on {}.", *parting.differs, largest, steps);
  } else if (parting.parts == parting.differs) {
    parting.words = fmt::format("The losses part at step {}: {}.", *parting.parts, losses);
  } else {
    parting.words = fmt::format("The losses differ from step {}, and part by more than {}% at step {}: {}.",
                                *parting.differs, tolerance_percent, *parting.parts, losses);
  }
  return parting;
}

}  // namespace weft::view
