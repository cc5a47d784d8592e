#pragma once

#include "weft/view/history.h"

namespace weft::view {

// In percent of the baseline: a difference this small is noise, however steady the runs.
struct Tolerance {
  double loss = 0.1;
  double speed = 3;
  double memory = 1;
};

enum class Verdict : uint8_t { kNotJudged, kNoise, kBetter, kWorse };

struct Cell {
  std::string value;  // Empty if the run does not record it.
  std::string difference, percent;
  Verdict verdict = Verdict::kNotJudged;
  std::string reason;  // The size of the noise, or why there is no verdict.
};

// A row of the table, with a cell for each run.
struct Figure {
  std::string label, meaning;
  std::vector<Cell> cells;
  bool is_fact = false;  // A version or the hardware.
};

// The rows that some run has a value for. Each run is judged against the first.
std::vector<Figure> CompareFigures(std::span<const History> runs, const Tolerance& tolerance);

}  // namespace weft::view
