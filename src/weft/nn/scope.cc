#include "weft/nn/scope.h"

#include <algorithm>
#include <span>

#include "weft/base/random.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/source.h"
#include "weft/nn/layer_metrics.h"

namespace weft {
namespace {

// Moves the last of the values into `places`.
void TakeLast(Tensors& values, std::vector<Tensor*> places) {
  for (; !places.empty(); places.pop_back(), values.pop_back()) *places.back() = values.back();
}

}  // namespace

struct Scope::Stack {
  int64_t count;
  ScanBuilder scan;
  Tensors states, updates;
  std::vector<std::shared_ptr<LayerNumbers>> layers;
};

Tensors Variables::Transform(Tensors results, const std::function<Tensors(const Tensors&)>& transform) {
  std::vector<Tensor*> outputs;
  for (State& state : states) outputs.push_back(&state.next);
  for (SideLoss& loss : losses) outputs.push_back(&loss.sum);
  for (Statistic& statistic : statistics) outputs.push_back(&statistic.value);
  for (const Tensor* output : outputs) results.push_back(*output);
  results = transform(results);
  TakeLast(results, outputs);
  return results;
}

Scope Scope::operator/(std::string_view name) const {
  Scope child = *this;
  child.path_ += fmt::format("{}{}", path_.empty() ? "" : "/", name);
  return child;
}

Tensor Scope::Weight(std::string_view name, const std::vector<Dim>& dims, Initializer initializer) const {
  return Declare(name, dims, std::move(initializer), /*learned=*/true);
}

Tensor Scope::Buffer(std::string_view name, const std::vector<Dim>& dims, Initializer initializer) const {
  return StopGradient(Declare(name, dims, std::move(initializer), /*learned=*/false));
}

Tensor Scope::Declare(std::string_view name, const std::vector<Dim>& dims, Initializer initializer,
                      bool learned) const {
  Type type{learned ? variables_->weight_dtype : kF32};
  for (const Dim& dim : dims) {
    type.shape.push_back(dim.size);
    type.axes.push_back(dim.axis);
  }
  const std::string path = PathOf(name);
  Require(std::ranges::count(variables_->weights, path, &weft::Weight::name) == 0, "{} is declared twice", path);
  const Tensor parameter = Parameter(stack_ != nullptr ? Stacked(type, stack_->count) : type, path_);
  variables_->weights.push_back({path, parameter, std::move(initializer), learned});
  return stack_ != nullptr ? stack_->scan.Slice(parameter) : parameter;
}

void Scope::AddLoss(SideLoss loss) const {
  if (variables_->gathers) variables_->losses.push_back(std::move(loss));
}

void Scope::Observe(Statistic statistic) const {
  statistic.value = StopGradient(statistic.value);
  if (variables_->gathers) variables_->statistics.push_back(std::move(statistic));
}

Tensor Scope::EndLayer(const Tensor& x) const {
  if (!variables_->gathers || !variables_->measures_layers) return x;
  const auto numbers = std::make_shared<LayerNumbers>(repeats());
  if (stack_ != nullptr) {
    stack_->layers.push_back(numbers);
  } else {
    numbers->front() = variables_->measured_layers++;
  }
  Observe(LayerMetrics(x, numbers));
  return x;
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
  Stack stack{count, ScanBuilder(count, remat, reverse, path_)};
  Scope inner = *this;
  inner.stack_ = &stack;
  Tensors inputs;
  for (const Tensor& carry : carries) inputs.push_back(stack.scan.Carry(carry));
  for (const Tensor& whole : stacks) inputs.push_back(stack.scan.Slice(whole));
  const size_t earlier_losses = variables_->losses.size();
  const size_t earlier_statistics = variables_->statistics.size();
  Tensors results = layer(inner, inputs);
  if (stack.layers.empty()) inner.EndLayer(results[0]);
  for (int64_t step = 0; step < count && !stack.layers.empty(); ++step) {
    for (const auto& numbers : stack.layers)
      (*numbers)[reverse ? count - 1 - step : step] = variables_->measured_layers++;
  }

  std::vector<Tensor*> side;
  for (SideLoss& loss : std::span(variables_->losses).subspan(earlier_losses)) side.push_back(&loss.sum);
  for (Statistic& one : std::span(variables_->statistics).subspan(earlier_statistics)) side.push_back(&one.value);
  for (const Tensor* value : side) results.push_back(*value);

  const auto carries_end = results.begin() + std::ssize(carries);
  stack.updates.insert(stack.updates.begin(), results.begin(), carries_end);
  Tensors outputs = stack.scan.Finish(stack.updates, {carries_end, results.end()});
  TakeLast(outputs, side);
  const auto states = outputs.begin() + std::ssize(carries);
  for (int i = 0; i < std::ssize(stack.states); ++i) variables_->states.push_back({stack.states[i], states[i]});
  outputs.erase(states, states + std::ssize(stack.states));
  return outputs;
}

}  // namespace weft
