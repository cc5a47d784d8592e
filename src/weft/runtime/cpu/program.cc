#include "weft/runtime/cpu/program.h"

#include <fmt/ranges.h>

#include <ranges>

#include "weft/runtime/cpu/peers.h"

namespace weft::cpu {

Program::Program(const Function& lowered, const std::vector<Donation>& donations, int threads)
    : schedule_(MakeSchedule(lowered, donations, threads)),
      parameter_count_(lowered.parameters.size()),
      externals_(parameter_count_ + lowered.results.size()),
      spent_(schedule_.steps.size()) {
  std::vector<Lifetime> blocks;
  for (const auto& buffer : schedule_.buffers) blocks.push_back(buffer.external < 0 ? buffer.life : Lifetime());
  plan_ = PlanMemory(blocks);
  for (const auto& step : schedule_.steps) operands_.reserve(step.in.size() + step.out.size());
}

void Program::Run(std::byte* arena, ThreadPool& pool, Peers* peers) {
  const auto address = [&](int buffer) {
    const int external = schedule_.buffers[buffer].external;
    return external < 0 ? arena + plan_.offsets[buffer] : externals_[external];
  };
  for (size_t i = 0; i < schedule_.steps.size(); ++i) {
    const Schedule::Step& step = schedule_.steps[i];
    operands_.clear();
    for (const int buffer : step.in) operands_.push_back(address(buffer));
    for (const int buffer : step.out) operands_.push_back(address(buffer));
    const std::span operands(operands_);
    OpTime& spent = spent_[i];
    spent.tasks -= pool.tasks_run();
    spent.places -= pool.places();
    const auto start = trace::Clock::now();
    step.kernel.run(
        {operands.first(step.in.size()), operands.subspan(step.in.size()), address(step.workspace), pool, peers});
    const auto end = trace::Clock::now();
    if (trace::IsOn()) Trace(step, peers->device(), start, end);
    spent.seconds += std::chrono::duration<double>(end - start).count();
    spent.tasks += pool.tasks_run();
    spent.places += pool.places();
  }
  ++runs_;
}

void Program::Trace(const Schedule::Step& step, int device, trace::Clock::time_point start,
                    trace::Clock::time_point end) {
  const Node* node = step.node;
  std::string name = step.label;
  std::string types = node != nullptr && !step.kernel.profile ? fmt::format("{}", fmt::join(node->types, ", ")) : "";
  if (node != nullptr && node->As<StartOp>() != nullptr) {
    started_[node] = start;
    name.insert(0, "start ");
  } else if (node != nullptr && node->As<WaitOp>() != nullptr) {
    const Node& begun = node->inputs[0].node();
    const CollectiveOp& collective = begun.As<StartOp>()->collective;
    name += fmt::format(" for {}", collective.Name());
    trace::Add({trace::Kind::kCollective, device, fmt::format("{} over {}", collective.Name(), collective.group.Name()),
                started_[&begun], types, end});
  }
  trace::Add({trace::Kind::kOp, device, std::move(name), start, std::move(types), end});
}

std::vector<OpTime> Program::Profile() const {
  std::map<std::string, OpTime> totals;
  for (size_t i = 0; i < schedule_.steps.size(); ++i) {
    const Schedule::Step& step = schedule_.steps[i];
    const OpTime own{step.label,        runs_,
                     spent_[i].seconds, step.kernel.flops * static_cast<double>(runs_),
                     spent_[i].tasks,   spent_[i].places};
    for (const OpTime& time : step.kernel.profile ? step.kernel.profile() : std::vector{own}) {
      OpTime& total = totals[time.label];
      total = {time.label,
               total.calls + time.calls,
               total.seconds + time.seconds,
               total.flops + time.flops,
               total.tasks + time.tasks,
               total.places + time.places};
    }
  }
  std::vector<OpTime> times;
  for (const OpTime& total : totals | std::views::values) times.push_back(total);
  return times;
}

}  // namespace weft::cpu
