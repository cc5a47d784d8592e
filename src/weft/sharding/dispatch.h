#pragma once

#include "weft/graph/ops/collective.h"

namespace weft::sharding {

// The rows that a round of all-to-alls has room for, over an even share. So a balanced load takes one round.
inline constexpr double kRoundRoom = 1.25;

// A routed op on this device's rows, whose experts are spread over a group: `own` on each member, in order.
struct RemoteOp final : Op {
  RemoteOp(std::shared_ptr<const Op> routed, Group group, int64_t own)
      : routed(std::move(routed)), group(std::move(group)), own(own) {}
  std::string_view Name() const override { return "remote"; }
  Types Infer(const Tensors& inputs) const override { return routed->Infer(inputs); }
  std::shared_ptr<const Op> routed;
  Group group;
  int64_t own;
};

// Replaces those ops by all-to-alls around routed ones. Rows go to their experts once for as many ops as possible, with
// the activations between them, and only what is read at home comes back.
Function Dispatch(const Function& function);

}  // namespace weft::sharding
