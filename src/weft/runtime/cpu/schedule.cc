#include "weft/runtime/cpu/schedule.h"

#include <algorithm>
#include <climits>
#include <map>
#include <set>

#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/packed.h"
#include "weft/graph/rewrite.h"
#include "weft/runtime/cpu/fused_ops.h"
#include "weft/runtime/cpu/overlap.h"

namespace weft::cpu {
namespace {

// A reshape is a view: its value is its input's.
Tensor ValueOf(Tensor tensor) {
  while (tensor.node().As<ReshapeOp>() != nullptr) tensor = Tensor(tensor.node().inputs[0]);
  return tensor;
}

std::string Label(const Node& node) {
  if (const auto* op = node.As<MatmulOp>()) {
    return fmt::format("{} {}x{}x{} {}{}", op->routing == Routing::kNone ? "matmul" : "routed", op->m, op->n, op->k,
                       op->transpose_a ? 'T' : 'N', op->transpose_b ? 'T' : 'N');
  }
  if (node.As<PackedProductOp>() != nullptr) {
    const int64_t depth = node.inputs[0].size(-1);
    return fmt::format("packed {}x{}x{} {}", node.inputs[0].count() / depth, node.types[0].shape.back(), depth,
                       Name(*PackingOf(node.inputs[1].type())));
  }
  return std::string(node.op->Name());
}

class Scheduler {
 public:
  Scheduler(const Function& function, const std::vector<Donation>& donations)
      : function_(function), parameters_(static_cast<int>(function.parameters.size())) {
    for (const auto& [result, parameter] : donations) {
      Require(function.results[result].type().Matches(function.parameters[parameter].type()), "{} cannot replace {}",
              function.results[result], function.parameters[parameter]);
      donor_[result] = parameter;
    }
    for (int i = 0; i < std::ssize(function.results); ++i) results_.emplace(ValueOf(function.results[i]), i);
  }

  Schedule Run(int threads) && {
    Tensors nodes = Overlap(SortNodes(function_.results));
    std::erase_if(nodes, [](const Tensor& t) { return t.node().As<ReshapeOp>() || t.node().As<ParameterOp>(); });
    for (int time = 0; time < std::ssize(nodes); ++time) {
      for (const Tensor& input : nodes[time].node().inputs) last_read_[ValueOf(input)] = time;
    }
    for (int i = 0; i < parameters_; ++i) {
      const Tensor& parameter = function_.parameters[i];
      Hold(parameter, NewBuffer(parameter.type().bytes(), i));
      frozen_.insert(i);
    }
    for (const auto& [result, parameter] : donor_) frozen_.erase(parameter);
    for (const Tensor& parameter : function_.parameters) Deliver(parameter);
    for (const Tensor& first : nodes) {
      ++now_;
      AddNode(first, threads);
    }
    for (const auto& [from, to] : final_copies_) AddCopy(from, to);
    return std::move(schedule_);
  }

 private:
  Schedule::Buffer& buffer(int index) { return schedule_.buffers[index]; }

  int NewBuffer(int64_t bytes, int external = -1) {
    schedule_.buffers.push_back({{bytes, now_, now_}, external});
    return static_cast<int>(schedule_.buffers.size()) - 1;
  }

  void Hold(const Tensor& value, int index) {
    buffer_of_[value] = index;
    if (last_read_.contains(value)) buffer(index).life.last = std::max(buffer(index).life.last, last_read_[value]);
  }

  void AddCopy(int from, int to) {
    const auto copy = [bytes = buffer(from).life.bytes](const Launch& l) { Copy(l.out[0], l.in[0], bytes, l.pool); };
    schedule_.steps.push_back({"copy", {copy}, {from}, {to}, from});
  }

  // An input's buffer that `output` may overwrite, or a new one.
  int BufferFor(const Tensor& output, const Schedule::Step& step) {
    for (const auto& [out, in] : step.kernel.in_place) {
      const int index = step.in[in];
      if (out == output.index() && !frozen_.contains(index) && buffer(index).life.last == now_ &&
          buffer(index).life.bytes == output.type().bytes() && std::ranges::count(step.in, index) == 1 &&
          std::ranges::count(step.out, index) == 0) {
        return index;
      }
    }
    return NewBuffer(output.type().bytes());
  }

  void AddNode(const Tensor& first, int threads) {
    const Node& node = first.node();
    Schedule::Step step{.label = Label(node), .kernel = MakeKernel(node, threads), .node = &node};
    for (const Tensor& input : node.inputs) {
      Require(buffer_of_.contains(ValueOf(input)), "{} reads a parameter that its function lacks", node.op->Name());
      step.in.push_back(buffer_of_[ValueOf(input)]);
    }
    const int outputs = static_cast<int>(node.types.size());
    for (int i = 0; i < outputs; ++i) step.out.push_back(BufferFor(first.Sibling(i), step));
    for (int i = 0; i < outputs; ++i) Hold(first.Sibling(i), step.out[i]);
    step.workspace = NewBuffer(step.kernel.workspace_bytes);
    schedule_.steps.push_back(std::move(step));
    for (int i = 0; i < outputs; ++i) Deliver(first.Sibling(i));
  }

  // Sees to it that a value just made reaches each result that it is.
  void Deliver(const Tensor& value) {
    for (auto [it, end] = results_.equal_range(value); it != end; ++it) {
      const int result = it->second;
      int from = buffer_of_[value];
      const int64_t bytes = buffer(from).life.bytes;
      const bool in_arena = buffer(from).external < 0 && !frozen_.contains(from);
      const int donor = donor_.contains(result) ? donor_[result] : -1;
      if (from == donor || (in_arena && (donor < 0 || buffer(donor).life.last < buffer(from).life.first))) {
        buffer(from).external = parameters_ + result;
        frozen_.insert(from);
      } else if (donor < 0) {
        AddCopy(from, NewBuffer(bytes, parameters_ + result));
      } else {  // The donor is still needed, so the value waits in the arena until the end.
        if (!in_arena) {
          const int waiting = NewBuffer(bytes);
          AddCopy(std::exchange(from, waiting), waiting);
        }
        buffer(from).life.last = INT_MAX;
        frozen_.insert(from);
        final_copies_.emplace_back(from, donor);
      }
    }
  }

  const Function& function_;
  const int parameters_;  // Buffer i is parameter i.
  std::map<int, int> donor_;
  std::multimap<Tensor, int> results_;
  std::map<Tensor, int> last_read_, buffer_of_;
  std::set<int> frozen_;  // Buffers that nothing may overwrite.
  std::vector<std::pair<int, int>> final_copies_;
  int now_ = -1;  // The node being scheduled.
  Schedule schedule_;
};

}  // namespace

Schedule MakeSchedule(const Function& function, const std::vector<Donation>& donations, int threads) {
  return Scheduler(function, donations).Run(threads);
}

}  // namespace weft::cpu
