#include "weft/graph/scan.h"
#include "weft/runtime/cpu/kernels/kernels.h"
#include "weft/runtime/cpu/peers.h"
#include "weft/runtime/cpu/program.h"

namespace weft::cpu {

// The body is one program, run once a step. A slice is an offset into its stack, and a carry is updated in place.
Kernel ScanKernel(const Node& node, int threads) {
  const ScanOp& op = *node.As<ScanOp>();
  std::vector<std::pair<int, int>> in_place;
  for (int i = 0; i < op.carries; ++i) in_place.emplace_back(i, i);
  std::vector<Donation> donations;
  for (const auto& [output, input] : in_place) donations.push_back({output, input});
  const auto body = std::make_shared<Program>(op.body, donations, threads);

  const auto run = [&node, &op, body, donations](const Launch& l) {
    for (const auto& [output, input] : donations) Copy(l.out[output], l.in[input], node.types[output].bytes(), l.pool);
    const int64_t steps =
        op.ends_early ? std::min<int64_t>(*reinterpret_cast<const int32_t*>(l.out[0]), op.length) : op.length;
    for (int64_t step = 0; step < steps; ++step) {
      const int64_t index = op.reverse ? op.length - 1 - step : step;
      for (int i = 0; i < std::ssize(l.in); ++i) {
        const bool sliced = i >= op.carries && i < op.carries + op.stacks;
        body->parameters()[i] = l.in[i] + (sliced ? index * op.body.parameters[i].type().bytes() : 0);
      }
      for (int i = 0; i < std::ssize(l.out); ++i) {
        body->results()[i] = l.out[i] + (i >= op.carries ? index * op.body.results[i].type().bytes() : 0);
      }
      for (const auto& [output, input] : donations) body->parameters()[input] = body->results()[output];
      const bool traced = trace::IsOn() && !op.name.empty();
      const auto start = traced ? trace::Clock::now() : trace::Clock::time_point();
      body->Run(l.workspace, l.pool, l.peers);
      if (traced) trace::Add({trace::Kind::kLayer, l.peers->device(), fmt::format("{} {}", op.name, index), start});
    }
  };
  return {run, body->arena_bytes(), in_place, 0, [body] { return body->Profile(); }};
}

}  // namespace weft::cpu
