#include "weft/graph/scan.h"

#include <algorithm>

#include "weft/graph/rewrite.h"

namespace weft {
namespace {

Tensors Join(Tensors first, const Tensors& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

Type Stacked(Type type, int64_t length) {
  type.shape.insert(type.shape.begin(), length);
  if (!type.axes.empty()) type.axes.insert(type.axes.begin(), kLayersAxis);
  return type;
}

Type Unstacked(Type type) {
  type.shape.erase(type.shape.begin());
  if (!type.axes.empty()) type.axes.erase(type.axes.begin());
  return type;
}

Types ScanOp::Infer(const Tensors& inputs) const {
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const Type& inner = body.parameters[i].type();
    const Type expected = i >= carries && i < carries + stacks ? Stacked(inner, length) : inner;
    Require(inputs[i].type().Matches(expected), "input {} is {}, but the body needs {}", i, inputs[i], expected);
  }
  Types types;
  for (int i = 0; i < std::ssize(body.results); ++i) {
    const Type& result = body.results[i].type();
    if (i < carries) {
      Require(result.Matches(inputs[i].type()), "a carry enters as {} and leaves as {}", inputs[i], result);
    }
    types.push_back(i < carries ? result : Stacked(result, length));
  }
  return types;
}

Tensors ScanOp::WithBody(Function transformed, const Tensors& inputs) const {
  const auto op = std::make_shared<ScanOp>(*this);
  op->body = std::move(transformed);
  return Apply(op, inputs);
}

ScanBuilder::ScanBuilder(int64_t length, Remat remat, bool reverse, std::string name) : first_id_(NextNodeId()) {
  op_.name = std::move(name);
  op_.length = length;
  op_.remat = std::move(remat);
  op_.reverse = reverse;
}

Tensor ScanBuilder::Carry(const Tensor& initial) {
  initials_.push_back(initial);
  return carries_.emplace_back(Parameter(initial.type(), initial.node().layer));
}

Tensor ScanBuilder::EndAfter(const Tensor& steps) {
  Require(carries_.empty() && steps.type().Matches({kI32}), "a scan cannot end after {}", steps);
  op_.ends_early = true;
  return Carry(steps);
}

Tensor ScanBuilder::Slice(const Tensor& stack) {
  Require(stack.size(0) == op_.length, "a scan of {} steps cannot slice {}", op_.length, stack);
  stacks_.push_back(stack);
  return slices_.emplace_back(Parameter(Unstacked(stack.type()), stack.node().layer));
}

Tensors ScanBuilder::Finish(const Tensors& next_carries, const Tensors& results) const {
  Require(next_carries.size() == carries_.size(), "a scan with {} carries returns {}", carries_.size(),
          next_carries.size());
  ScanOp op = op_;
  op.carries = static_cast<int>(carries_.size());
  op.stacks = static_cast<int>(stacks_.size());

  const Tensors own = Join(carries_, slices_);
  const Tensors roots = Join(next_carries, results);
  Function body{own, {}};
  Tensors inputs = Join(initials_, stacks_);
  TensorMap captured;
  SortNodes(roots, [&](const Tensor& tensor) {
    const bool outside =
        tensor.node().id < first_id_ || (tensor.node().As<ParameterOp>() && std::ranges::count(own, tensor) == 0);
    if (outside && !captured.contains(tensor)) {
      inputs.push_back(tensor);
      captured[tensor] = body.parameters.emplace_back(Parameter(tensor.type(), tensor.node().layer));
    }
    return outside;
  });
  body.results = Rewrite(roots, std::move(captured));
  return op.WithBody(std::move(body), inputs);
}

}  // namespace weft
