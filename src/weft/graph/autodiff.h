#pragma once

#include "weft/graph/op.h"

namespace weft {

// Traces the function on `arguments`, and returns its results with their pullback to the `active` arguments.
Linearized Linearize(const Function& function, const Tensors& arguments, const std::vector<bool>& active);

struct ValuesAndGradients {
  Tensors values;     // Use these in place of the results given, or the forward pass is computed twice.
  Tensors gradients;  // Each has its parameter's type and logical axes.
};

// The gradient of the first result, a scalar, with respect to each parameter.
ValuesAndGradients Differentiate(const Function& function);

// The cotangents of the first `count` inputs of a composite, from its definition.
Tensors DefinitionVjp(const Op& op, const Tensors& inputs, const Tensor& cotangent, int count);

// The gradient of a composite as one op, so that a back end can give it a kernel. Its inputs are the composite's,
// the cotangent, and then whatever else spares a kernel some work; its outputs are the leading inputs' cotangents.
template <class Forward>
struct GradientOp final : Op {
  explicit GradientOp(const Forward& forward) : forward(forward), name(std::string(forward.Name()) + "_gradient") {}
  std::string_view Name() const override { return name; }

  Types Infer(const Tensors& inputs) const override {
    Types types;
    for (int i = 0; i < Forward::kDifferentiable; ++i) types.push_back(inputs[i].type());
    return types;
  }

  Tensors Define(const Tensors& inputs) const override {
    if constexpr (requires { forward.DefineGradient(inputs); }) {
      return forward.DefineGradient(inputs);
    } else {
      const Tensors own(inputs.begin(), inputs.begin() + Forward::kInputs);
      return DefinitionVjp(forward, own, inputs[Forward::kInputs], Forward::kDifferentiable);
    }
  }

  Forward forward;
  std::string name;
};

template <class Forward>
Tensors ApplyGradient(const Forward& forward, Tensors inputs, const Tensors& cotangent_and_hints) {
  inputs.insert(inputs.end(), cotangent_and_hints.begin(), cotangent_and_hints.end());
  return Apply(std::make_shared<GradientOp<Forward>>(forward), std::move(inputs));
}

// An absent cotangent stands for zeros.
Tensor OrZero(const Tensor& cotangent, const Type& type);

// The cotangent of an op's first output, where the others are known to have none.
const Tensor& OnlyCotangent(const Op& op, const Tensors& cotangents);

}  // namespace weft
