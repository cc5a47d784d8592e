#pragma once

#include "weft/view/figures.h"
#include "weft/view/parting.h"

namespace weft::view {

// A case, read and judged.
struct Comparison {
  std::string name;
  std::vector<History> runs;
  std::vector<Figure> figures;
  std::vector<Parting> partings;  // One for each run after the first.

  int Count(Verdict verdict) const {
    int count = 0;
    for (const Figure& figure : figures) {
      for (const Cell& cell : figure.cells) count += cell.verdict == verdict ? 1 : 0;
    }
    return count;
  }
};

}  // namespace weft::view
