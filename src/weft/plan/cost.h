#pragma once

#include <map>

#include "weft/graph/ops/collective.h"
#include "weft/hardware/topology.h"

namespace weft {

// What one device sends in a step, by one kind of collective over one group of mesh axes.
struct Traffic {
  double calls = 0;
  double bytes = 0;
  double seconds = 0;
};

// The work of one device in a step, and the time that it takes at a chip's peak rates.
class Cost {
 public:
  // `attended` is the share of all pairs of a query and a key that attention computes.
  Cost(const Chip& chip, double attended) : chip_(chip), attended_(attended) {}

  // `filled` is the share of the rows that hold anything to compute on.
  void Add(const Function& function, double times = 1, double filled = 1);

  // `bytes` is the size of the value, or of the gathered value if that is larger.
  void Add(const CollectiveOp& op, double bytes, double times);

  double flops() const { return flops_; }  // With all that is computed twice.
  double compute_seconds() const { return compute_seconds_; }
  double network_seconds() const { return hidden_seconds_ + exposed_seconds_; }
  double seconds() const;

  // By collective, and then by axes.
  const std::map<std::pair<std::string, std::string>, Traffic>& traffic() const { return traffic_; }

 private:
  Chip chip_;
  double attended_;
  double flops_ = 0;
  double compute_seconds_ = 0;
  double hidden_seconds_ = 0;   // Of collectives that can run beside the computation.
  double exposed_seconds_ = 0;  // Of those that it waits for.
  std::map<std::pair<std::string, std::string>, Traffic> traffic_;
};

}  // namespace weft
