#include "weft/graph/autodiff.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/source.h"
#include "weft/graph/rewrite.h"

namespace weft {
namespace {

// One differentiable node of the forward pass.
struct Record {
  Tensors inputs;
  Linearized linearized;
};

class Cotangents {
 public:
  explicit Cotangents(const std::set<Tensor>& active) : active_(active) {}

  void Add(const Tensors& values, const Tensors& cotangents) {
    for (size_t i = 0; i < cotangents.size(); ++i) {
      if (!cotangents[i] || !active_.contains(values[i])) continue;
      Require(cotangents[i].type().Matches(values[i].type()), "{} cannot be the gradient of {}", cotangents[i],
              values[i]);
      const Tensor term = cotangents[i].WithAxes(values[i].type().axes);  // A gradient is sharded as its value is.
      Tensor& sum = sums_[values[i]];
      sum = sum ? sum + term : term;
    }
  }

  Tensors Of(Tensors values) {
    for (Tensor& value : values) value = sums_[value];
    return values;
  }

 private:
  const std::set<Tensor>& active_;
  TensorMap sums_;
};

bool Any(const Tensors& tensors) {
  return std::ranges::any_of(tensors, [](const Tensor& tensor) { return static_cast<bool>(tensor); });
}

Tensors OrZeros(Tensors gradients, const Tensors& values) {
  for (size_t i = 0; i < gradients.size(); ++i) gradients[i] = OrZero(gradients[i], values[i].type());
  return gradients;
}

}  // namespace

Linearized Linearize(const Function& function, const Tensors& arguments, const std::vector<bool>& active) {
  Tensors roots = arguments;
  std::set<Tensor> depends;
  for (size_t i = 0; i < roots.size(); ++i) {
    if (!active[i] || !IsFloat(roots[i].dtype())) continue;
    roots[i] = roots[i].Named("");  // A node of its own, as one tensor may be passed twice.
    depends.insert(roots[i]);
  }

  std::vector<Record> tape;
  const Tensors outputs = Call(function, roots, [&](const Node& node, const Tensors& inputs) {
    std::vector<bool> wanted;
    for (const Tensor& input : inputs) wanted.push_back(depends.contains(input));
    if (std::ranges::count(wanted, true) == 0) return Rebuild(node, inputs);
    tape.push_back({inputs, node.op->Linearize(inputs, wanted)});
    for (const Tensor& output : tape.back().linearized.outputs) {
      if (IsFloat(output.dtype())) depends.insert(output);
    }
    return tape.back().linearized.outputs;
  });

  return {outputs, [roots, outputs, depends = std::move(depends), tape = std::move(tape)](const Tensors& seeds) {
            Cotangents cotangents(depends);
            cotangents.Add(outputs, seeds);
            for (const Record& record : tape | std::views::reverse) {
              const Tensors incoming = cotangents.Of(record.linearized.outputs);
              if (Any(incoming)) cotangents.Add(record.inputs, record.linearized.pullback(incoming));
            }
            return cotangents.Of(roots);
          }};
}

ValuesAndGradients Differentiate(const Function& function) {
  const Tensor& objective = function.results[0];
  Require(objective.rank() == 0, "only a scalar has a gradient, not {}", objective);
  const auto [values, pullback] =
      Linearize(function, function.parameters, std::vector<bool>(function.parameters.size(), true));
  return {values, OrZeros(pullback({Full(objective.type(), 1)}), function.parameters)};
}

Tensors DefinitionVjp(const Op& op, const Tensors& inputs, const Tensor& cotangent, int count) {
  const Function definition = Definition(op, inputs);
  Require(!definition.results.empty(), "{} has no gradient", op.Name());
  std::vector<bool> active(count, true);
  active.resize(inputs.size());
  Tensors gradients = Linearize(definition, inputs, active).pullback({cotangent});
  gradients.resize(count);
  return OrZeros(std::move(gradients), inputs);
}

Tensor OrZero(const Tensor& cotangent, const Type& type) { return cotangent ? cotangent : Full(type, 0); }

const Tensor& OnlyCotangent(const Op& op, const Tensors& cotangents) {
  Require(!Any({cotangents.begin() + 1, cotangents.end()}), "only the first output of {} has a gradient", op.Name());
  return cotangents[0];
}

Tensors Op::Vjp(const Backward& b) const {
  return DefinitionVjp(*this, b.inputs, b.cotangent, static_cast<int>(b.inputs.size()));
}

Linearized Op::Linearize(const Tensors& inputs, const std::vector<bool>& /*active*/) const {
  const Tensors outputs = Apply(shared_from_this(), inputs);
  return {outputs, [inputs, output = outputs[0]](const Tensors& cotangents) {
            const Op& op = *output.node().op;
            return op.Vjp({inputs, output, OnlyCotangent(op, cotangents)});
          }};
}

}  // namespace weft
