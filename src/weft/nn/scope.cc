#include "weft/nn/scope.h"

#include <algorithm>

#include "weft/base/random.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/source.h"

namespace weft {

struct Scope::Stack {
  int64_t count;
  ScanBuilder scan;
  Tensors states, updates;
};

Scope Scope::operator/(std::string_view name) const {
  Scope child = *this;
  child.path_ += fmt::format("{}{}", path_.empty() ? "" : "/", name);
  return child;
}

Tensor Scope::Weight(std::string_view name, const std::vector<Dim>& dims, Initializer initializer) const {
  Type type{variables_->weight_dtype};
  for (const Dim& dim : dims) {
    type.shape.push_back(dim.size);
    type.axes.push_back(dim.axis);
  }
  const std::string path = (*this / name).path_;
  Require(std::ranges::count(variables_->weights, path, &weft::Weight::name) == 0, "{} is declared twice", path);
  const Tensor parameter = Parameter(stack_ != nullptr ? Stacked(type, stack_->count) : type, path_);
  variables_->weights.push_back({path, parameter, initializer});
  return stack_ != nullptr ? stack_->scan.Slice(parameter) : parameter;
}

Tensor Scope::Update(const Type& type, const std::function<Tensor(const Tensor&)>& update) const {
  const Tensor parameter = Parameter(type, path_);
  if (stack_ == nullptr) return variables_->states.emplace_back(State{parameter, update(parameter)}).next;
  stack_->states.push_back(parameter);
  return stack_->updates.emplace_back(update(stack_->scan.Carry(parameter)));
}

int64_t Scope::repeats() const { return stack_ != nullptr ? stack_->count : 1; }

Tensor Scope::Repetition() const {
  return stack_ != nullptr ? stack_->scan.Slice(Iota({stack_->count}, 0)) : Full({kI32}, 0);
}

Tensor Scope::Fork(const Tensor& key) const {
  const Tensor here = Hash(key, static_cast<double>(Random(0).Fork(path_).Below(0, 1 << 24)));
  return stack_ != nullptr ? Hash(here, Repetition()) : here;
}

Tensor Scope::Repeat(int64_t count, const Remat& remat, const Tensor& x,
                     const std::function<Tensor(const Scope&, const Tensor&)>& layer) const {
  return Repeat(count, remat, /*reverse=*/false, {x}, {},
                [&](const Scope& scope, const Tensors& inputs) { return Tensors{layer(scope, inputs[0])}; })[0];
}

Tensors Scope::Repeat(int64_t count, const Remat& remat, bool reverse, const Tensors& carries, const Tensors& stacks,
                      const std::function<Tensors(const Scope&, const Tensors&)>& layer) const {
  Require(stack_ == nullptr, "{} repeats layers inside repeated layers", path_);
  Stack stack{count, ScanBuilder(count, remat, reverse)};
  Scope inner = *this;
  inner.stack_ = &stack;
  Tensors inputs;
  for (const Tensor& carry : carries) inputs.push_back(stack.scan.Carry(carry));
  for (const Tensor& whole : stacks) inputs.push_back(stack.scan.Slice(whole));
  const Tensors results = layer(inner, inputs);

  const auto carries_end = results.begin() + std::ssize(carries);
  stack.updates.insert(stack.updates.begin(), results.begin(), carries_end);
  Tensors outputs = stack.scan.Finish(stack.updates, {carries_end, results.end()});
  const auto states = outputs.begin() + std::ssize(carries);
  for (int i = 0; i < std::ssize(stack.states); ++i) variables_->states.push_back({stack.states[i], states[i]});
  outputs.erase(states, states + std::ssize(stack.states));
  return outputs;
}

}  // namespace weft
