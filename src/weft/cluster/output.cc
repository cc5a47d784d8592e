#include "weft/cluster/output.h"

#include <iostream>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/cluster/agree.h"

namespace weft::cluster {

void Print(std::string_view text) {
  if (!IsFirst()) return;
  std::cout << text;
  // A plugin may log at any time, and mpirun would not show a part of a line anyway.
  if (!StartedByMpirun() || text.ends_with('\n')) std::cout.flush();
  Require(!std::cout.fail(), "cannot write to standard output");
}

void LogAfterOutput(std::string_view line) {
  if (!StartedByMpirun()) {
    LogLine(line);
  } else if (!IsFirst() && Rank() == Size() - 1) {
    std::cerr << fmt::format("{}\n", line);  // Its log is muted.
  }
}

}  // namespace weft::cluster
