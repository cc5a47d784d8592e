// The gradient of a scan is a scan in the other direction. Remat decides what the first hands to the second.

#include <algorithm>

#include "weft/graph/autodiff.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/source.h"
#include "weft/graph/rewrite.h"
#include "weft/graph/scan.h"

namespace weft {
namespace {

// One step of the body and its backward pass, traced together.
struct Step {
  Tensors arguments;
  Tensors outputs;
  Tensors cotangents;       // A parameter for each floating-point output.
  Tensors gradients;        // For each argument.
  int64_t backward_id = 0;  // Nodes from here on belong to the backward pass.
};

Step TraceStep(const ScanOp& op, Tensors arguments, std::vector<bool> active) {
  std::fill_n(active.begin(), op.carries, true);  // Whatever feeds a carry reaches it in later steps.
  const auto [outputs, pullback] = Linearize(op.body, arguments, active);
  Step step{std::move(arguments), outputs, {}, {}, NextNodeId()};
  for (const Tensor& output : outputs) {
    step.cotangents.push_back(IsFloat(output.dtype()) ? Parameter(output.type()) : Tensor());
  }
  step.gradients = pullback(step.cotangents);
  return step;
}

// The forward values to stack for the backward pass.
Tensors ChooseResiduals(const ScanOp& op, const Step& step) {
  const std::set<Tensor> arguments(step.arguments.begin(), step.arguments.end());
  const auto is_argument = [&](const Tensor& tensor) { return arguments.contains(tensor); };

  // Only activations are worth keeping: what follows from the weights alone is as large as they are, and cheap.
  std::set<Tensor> activations(step.arguments.begin(), step.arguments.begin() + op.carries);
  for (const Tensor& first : SortNodes(step.gradients, is_argument)) {
    if (first.node().id >= step.backward_id) break;
    const auto is_activation = [&](const Tensor& input) { return activations.contains(input.Sibling(0)); };
    if (std::ranges::any_of(first.node().inputs, is_activation)) activations.insert(first);
  }

  const auto keeps = [&](const Tensor& tensor) {
    if (!activations.contains(tensor.Sibling(0))) return false;
    if (is_argument(tensor)) return true;
    const auto* annotation = tensor.node().As<AnnotateOp>();
    if (op.remat.keep_all) return annotation == nullptr && tensor.node().As<ReshapeOp>() == nullptr;
    return annotation != nullptr && op.remat.keep.contains(annotation->name);
  };
  std::set<Tensor> residuals;
  SortNodes(step.gradients, [&](const Tensor& tensor) {
    if (keeps(tensor)) residuals.insert(tensor);
    return residuals.contains(tensor) || is_argument(tensor);
  });
  return {residuals.begin(), residuals.end()};
}

// The same scan, marked with the residuals that may wait in the host's memory. They are its outputs from `first` on.
Tensors Offload(const Node& scan, const Tensors& residuals, int first) {
  const auto op = std::make_shared<ScanOp>(*scan.As<ScanOp>());
  for (int i = 0; i < std::ssize(residuals); ++i) {
    const auto* annotation = residuals[i].node().As<AnnotateOp>();
    const std::string_view name = annotation != nullptr ? std::string_view(annotation->name) : Remat::kCarry;
    if (op->remat.offload.contains(name)) op->offloaded.push_back(first + i);
  }
  return Apply(op, scan.inputs);
}

// `saved` maps each residual to its stack.
Tensors ScanBackward(const ScanOp& op, const Step& step, const Tensors& inputs, const TensorMap& saved,
                     const Tensors& cotangents) {
  const int first_captured = op.carries + op.stacks;
  const int count = static_cast<int>(inputs.size());
  ScanBuilder scan(op.length, {}, !op.reverse, op.name.empty() ? "" : "gradient of " + op.name);
  TensorMap known;
  std::vector<int> owners;  // The input whose gradient each output of the new scan is.
  for (int i = 0; i < std::ssize(step.cotangents); ++i) {
    const Tensor& inner = step.cotangents[i];
    if (!inner) continue;
    if (i < op.carries) {
      known[inner] = scan.Carry(OrZero(cotangents[i], inner.type()));
      owners.push_back(i);
    } else {
      known[inner] = cotangents[i] ? scan.Slice(cotangents[i]) : Full(inner.type(), 0);
    }
  }
  for (const auto& [residual, stack] : saved) known[residual] = scan.Slice(stack);
  for (int i = op.carries; i < count; ++i) {
    known[step.arguments[i]] = i < first_captured ? scan.Slice(inputs[i]) : inputs[i];
  }
  const Tensors gradients = Rewrite(step.gradients, std::move(known));

  Tensors carries;
  Tensors stacked;
  for (const int i : owners) carries.push_back(OrZero(gradients[i], inputs[i].type()));
  for (int i = first_captured; i < count; ++i) {
    if (!gradients[i]) continue;
    carries.push_back(scan.Carry(Full(inputs[i].type(), 0)) + gradients[i]);
    owners.push_back(i);
  }
  for (int i = op.carries; i < first_captured; ++i) {
    if (!gradients[i]) continue;
    stacked.push_back(gradients[i]);
    owners.push_back(i);
  }

  const Tensors outputs = scan.Finish(carries, stacked);
  Tensors result(count);
  for (size_t i = 0; i < owners.size(); ++i) result[owners[i]] = outputs[i];
  return result;
}

}  // namespace

Linearized ScanOp::Linearize(const Tensors& inputs, const std::vector<bool>& active) const {
  ScanBuilder scan(length, remat, reverse, name);
  Tensors arguments = inputs;
  for (int i = 0; i < carries + stacks; ++i) arguments[i] = i < carries ? scan.Carry(inputs[i]) : scan.Slice(inputs[i]);
  const Step step = TraceStep(*this, std::move(arguments), active);
  const Tensors residuals = ChooseResiduals(*this, step);

  Tensors results(step.outputs.begin() + carries, step.outputs.end());
  results.insert(results.end(), residuals.begin(), residuals.end());
  Tensors outputs = scan.Finish({step.outputs.begin(), step.outputs.begin() + carries}, results);
  if (!remat.offload.empty()) outputs = Offload(outputs[0].node(), residuals, static_cast<int>(step.outputs.size()));

  TensorMap saved;
  for (size_t i = 0; i < residuals.size(); ++i) saved[residuals[i]] = outputs[step.outputs.size() + i];
  outputs.resize(step.outputs.size());
  return {outputs, [op = *this, step, inputs, saved](const Tensors& cotangents) {
            return ScanBackward(op, step, inputs, saved, cotangents);
          }};
}

}  // namespace weft
