#include "weft/train/step.h"

#include <algorithm>
#include <cmath>

#include "weft/graph/ops/elementwise.h"
#include "weft/optim/diloco.h"
#include "weft/sharding/mesh_config.h"
#include "weft/sharding/partition.h"
#include "weft/train/objective.h"
#include "weft/train/recipes.h"
#include "weft/train/side_effects.h"

namespace weft {
namespace {

using Role = StateArray::Role;

bool IsFixed(const StateArray& array) { return array.role == Role::kReference || array.role == Role::kTeacher; }

Memory HostIf(bool offloaded) { return offloaded ? Memory::kHost : Memory::kDevice; }

// For a function whose first parameters and results are these arrays, which each run replaces.
CompileOptions Replacing(const std::vector<StateArray>& arrays, std::string name) {
  CompileOptions options{.name = std::move(name)};
  for (int i = 0; i < std::ssize(arrays); ++i) {
    options.donations.push_back({i, i});
    if (arrays[i].memory == Memory::kHost) options.on_host.push_back(i);
  }
  return options;
}

int64_t ShardBytes(const Mesh& mesh, std::span<const StateArray> arrays) {
  int64_t bytes = 0;
  for (const StateArray& array : arrays) bytes += ShardType(mesh, array.type, array.sharding).bytes();
  return bytes;
}

std::map<std::string, Tensor> MetricsOf(const Objective& objective, const Update& update) {
  std::map<std::string, Tensor> metrics{{"learning/loss", objective.loss},
                                        {"learning/total_weights", objective.scored_tokens},
                                        {"learning/raw_grad_norm", update.raw_gradient_norm},
                                        {"learning/grad_norm", update.gradient_norm},
                                        {"learning/param_norm", update.weight_norm}};
  metrics.insert(objective.metrics.begin(), objective.metrics.end());
  metrics.emplace("learning/lm_loss", objective.loss);
  if (update.skipped) metrics["optim/step_skipped"] = update.skipped;
  return metrics;
}

}  // namespace

Schedule ScheduleOf(const Config& c) {
  const int64_t steps = c.ScheduleSteps();
  const auto share = [&](double fraction) { return static_cast<int64_t>(static_cast<double>(steps) * fraction); };
  const int64_t warmup = share(c.warmup_steps_fraction);
  const bool wsd = c.lr_schedule_type != "cosine";
  return {.peak = c.learning_rate,
          .final_fraction = c.learning_rate_final_fraction,
          .steps = steps,
          .warmup_steps = warmup,
          .decay_steps = wsd ? share(c.wsd_decay_steps_fraction) : steps - warmup,
          .decay = wsd && c.wsd_decay_style == "linear" ? Schedule::Decay::kLinear : Schedule::Decay::kCosine,
          .open_ended = c.lr_schedule_type == "warmdown"};
}

// Parameters: the weights, the optimizer's slots, the batch, the rate, the count. Results: weights, slots, metrics.
// The graph is that of one DiLoCo replica, of which there is usually one.
TrainStep::TrainStep(const Config& config, Backend& backend)
    : backend_(&backend),
      schedule_(ScheduleOf(config)),
      sync_period_(config.diloco_sync_period),
      whole_batch_(BatchParameters(config, config.StepRows())) {
  const Strategy strategy(config);
  mesh_ = strategy.mesh;
  const Group replicas = mesh_.GroupOf({kDilocoAxis});
  Require<DoesNotDivide>(
      config.BatchRows() > 0 && config.BatchRows() % replicas.size() == 0,
      "per_device_batch_size={} on {} devices makes {} rows, which must be a positive multiple of {}",
      config.per_device_batch_size, mesh_.devices(), config.BatchRows(), replicas.size());
  const int64_t rows = config.StepRows() / replicas.size();
  const Tensors batch = BatchParameters(config, rows);
  const Tensor rate = Parameter({kF32});
  const Tensor count = Parameter({kF32});
  Variables variables;
  const Objective objective =
      TraceGradients(config, variables, batch, Cast(count, kI32), IndexIn(replicas) * static_cast<double>(rows));
  weights_ = variables.weights;
  CheckSpread(config, strategy, weights_);
  Update update =
      Optimize(OptimizerOf(config, weights_), ParametersOf(weights_), objective.gradients, objective.loss, rate, count);
  std::map<std::string, Tensor> metrics = MetricsOf(objective, update);
  metrics.merge(UseStatistics(variables, objective.gradients, update));

  Function whole;
  Pins pins;
  const auto replace = [&](const Tensor& old, const Tensor& next, StateArray array) {
    whole.parameters.push_back(old);
    whole.results.push_back(next);
    pins[old] = pins[next] = array.sharding;
    arrays_.push_back(std::move(array));
  };
  for (size_t i = 0; i < weights_.size(); ++i) {
    const Weight& weight = weights_[i];
    if (objective.gradients[i]) pins[objective.gradients[i]] = UpdateSharding(config, strategy, weight);
    if (update.directions[i]) pins[update.directions[i]] = ByLayers(config, strategy, weight);
    replace(weight.parameter, update.weights[i],
            {weight.name, Role::kWeight, weight.parameter.type(), WeightSharding(strategy, weight),
             HostIf(config.parameter_memory_host_offload)});
  }
  for (const Slot& slot : update.slots) {
    StateArray array{std::string(slot.name), Role::kOptimizer, slot.parameter.type(), Sharding::Replicated(1),
                     HostIf(config.optimizer_memory_host_offload)};
    if (slot.weight >= 0) {
      array.name += "/" + weights_[slot.weight].name;
      array.sharding = pins[objective.gradients[slot.weight]];
    }
    replace(slot.parameter, slot.next, std::move(array));
  }
  for (const auto& [name, state] : objective.states) {
    const Type& type = state.parameter.type();
    replace(state.parameter, state.next, {name, Role::kOptimizer, type, strategy.Suggest(type), Memory::kDevice});
  }
  const auto hold = [&](const Weights& weights, const std::string& prefix, Role role) {
    for (const Weight& weight : weights) {
      replace(weight.parameter, weight.parameter,
              {prefix + weight.name, role, weight.parameter.type(), WeightSharding(strategy, weight),
               HostIf(config.parameter_memory_host_offload)});
    }
  };
  hold(objective.fixed.reference, "reference/", Role::kReference);
  hold(objective.fixed.teacher, "", Role::kTeacher);

  for (const Tensor& column : batch) {
    pins[whole.parameters.emplace_back(column)] = RowSharding(config, strategy, column.type());
  }
  whole.parameters.insert(whole.parameters.end(), {rate, count});
  row_axes_ = pins[batch[0]].dims[0].axes;
  row_axes_.insert(row_axes_.begin(), kDilocoAxis);
  for (const auto& [name, tensor] : metrics) {
    metric_names_.push_back(name);
    whole.results.push_back(MeanOver(replicas, tensor));
  }
  metric_names_.emplace_back("learning/current_learning_rate");
  whole.results.push_back(rate);

  function_ = Partition(strategy, whole, pins);
  executable_ = backend.Compile(function_, Replacing(arrays_, "train_step"));
  if (config.enable_diloco) CompileOuterStep(config, strategy);
}

// Its parameters and results are the replicas' weights, the outer weights, and the momenta.
void TrainStep::CompileOuterStep(const Config& config, const Strategy& strategy) {
  const size_t count = weights_.size();
  std::vector arrays(arrays_.begin(), arrays_.begin() + std::ssize(weights_));
  arrays.resize(3 * count);
  Function whole{Tensors(arrays.size()), Tensors(arrays.size())};
  Pins pins;
  for (size_t inner = 0; inner < count; ++inner) {
    const size_t outer = count + inner;
    const size_t momentum = count + outer;
    arrays[outer] = arrays[momentum] = arrays[inner];
    arrays[momentum].name.insert(0, "outer_momentum/");
    arrays[momentum].role = Role::kOptimizer;
    Tensors& in = whole.parameters;
    for (const size_t i : {inner, outer, momentum}) in[i] = Parameter(arrays[i].type);
    const OuterUpdate next = OptimizeOuter(mesh_.GroupOf({kDilocoAxis}), config.diloco_outer_lr,
                                           config.diloco_outer_momentum, in[inner], in[outer], in[momentum]);
    whole.results[inner] = whole.results[outer] = next.weight;
    whole.results[momentum] = next.momentum;
    for (const size_t i : {inner, outer, momentum}) pins[in[i]] = pins[whole.results[i]] = arrays[i].sharding;
  }
  outer_step_ = backend_->Compile(Partition(strategy, whole, pins), Replacing(arrays, "outer_step"));

  for (StateArray& array : arrays_) {
    if (IsFixed(array)) continue;
    array.name.insert(0, "replicas/");
    array.role = Role::kOfEachReplica;
  }
  first_weight_ = arrays_.size();
  arrays_.insert(arrays_.end(), arrays.begin() + std::ssize(weights_), arrays.end());
}

int64_t TrainStep::weight_bytes() const {
  std::vector<StateArray> weights(arrays_.begin(), arrays_.begin() + std::ssize(weights_));
  std::ranges::copy_if(arrays_, std::back_inserter(weights), IsFixed);
  return ShardBytes(mesh_, weights);
}

int64_t TrainStep::state_bytes() const { return ShardBytes(mesh_, arrays_); }

int64_t TrainStep::working_bytes() const {
  return std::max(executable_->working_bytes(), outer_step_ ? outer_step_->working_bytes() : 0);
}

void TrainStep::Start(const FillWeights& fill, const FillWeights& fill_teacher) {
  Allocate([&](const TrainState& state) { fill(state.weights); }, fill_teacher, true);
}

void TrainStep::Restore(const std::function<void(const TrainState&)>& fill, const FillWeights& fill_teacher) {
  Allocate(fill, fill_teacher, false);
}

void TrainStep::Allocate(const std::function<void(const TrainState&)>& fill, const FillWeights& fill_teacher,
                         bool fresh) {
  std::vector<std::vector<Array>> shards;
  for (const StateArray& array : arrays_) shards.push_back(array.Zeros(mesh_, backend_->devices()));
  NamedPieces teacher;
  for (size_t i = 0; i < arrays_.size(); ++i) {
    const StateArray& array = arrays_[i];
    if (array.role == Role::kTeacher) teacher[array.name] = array.Gather(mesh_, backend_->devices(), shards[i]);
  }
  if (!teacher.empty()) fill_teacher(teacher);
  fill(Describe(shards));

  const auto copy_weight = [&](size_t weight, size_t to) {
    std::ranges::transform(shards[first_weight_ + weight], shards[to].begin(),
                           [](const Array& a) { return a.As(a.dtype()); });
  };
  for (size_t i = 0, next = 0; fresh && i < arrays_.size(); ++i) {
    if (outer_step_ && i < weights_.size()) copy_weight(i, i);  // Every replica starts from the outer weights.
    if (arrays_[i].role == Role::kReference) copy_weight(next++, i);
  }
  state_.clear();
  for (size_t i = 0; i < arrays_.size(); ++i) state_.push_back(backend_->Put(std::move(shards[i]), arrays_[i].memory));

  results_.assign(state_.begin(), state_.begin() + std::ssize(function_.results) - std::ssize(metric_names_));
  arguments_ = results_;
  results_.resize(function_.results.size());
  for (Buffer& metric : std::span(results_).last(metric_names_.size())) metric = backend_->Zeros({kF32});
  feed_.emplace(*backend_, mesh_, row_axes_, whole_batch_);
  arguments_.insert(arguments_.end(), feed_->buffers().begin(), feed_->buffers().end());
  arguments_.insert(arguments_.end(), {backend_->Zeros({kF32}), backend_->Zeros({kF32})});
  if (!outer_step_) return;
  outer_arguments_ = state_;
  outer_arguments_.erase(outer_arguments_.begin() + std::ssize(weights_),
                         outer_arguments_.end() - 2 * std::ssize(weights_));
}

TrainState TrainStep::Describe(const std::vector<std::vector<Array>>& shards) const {
  TrainState state;
  for (size_t i = 0; i < arrays_.size(); ++i) {
    const StateArray& array = arrays_[i];
    if (array.role == Role::kTeacher) continue;
    (array.role == Role::kWeight ? state.weights : state.optimizer)[array.name] =
        array.Gather(mesh_, backend_->devices(), shards[i]);
  }
  return state;
}

TrainState TrainStep::state() const {
  std::vector<std::vector<Array>> shards(state_.size());
  for (size_t i = 0; i < state_.size(); ++i) {
    if (arrays_[i].role == Role::kTeacher) continue;
    for (int local = 0; local < std::ssize(backend_->devices().local); ++local)
      shards[i].push_back(state_[i]->Read(local));
  }
  return Describe(shards);
}

std::vector<Buffer> TrainStep::weight_buffers() const {
  const auto own = std::span(state_).subspan(first_weight_, weights_.size());
  return {own.begin(), own.end()};
}

std::vector<Buffer> TrainStep::weight_and_reference_buffers() const {
  std::vector<Buffer> buffers = weight_buffers();
  for (size_t i = 0; i < arrays_.size(); ++i) {
    if (arrays_[i].role == Role::kReference) buffers.push_back(state_[i]);
  }
  return buffers;
}

void TrainStep::Run(int64_t step) {
  const auto send = [&](const Buffer& buffer, double value) {
    scalar_.Set(0, value);
    for (int local = 0; local < std::ssize(backend_->devices().local); ++local) buffer->Write(local, scalar_);
  };
  feed_->Send();
  send(arguments_.end()[-2], schedule_.RateAt(step));
  send(arguments_.end()[-1], static_cast<double>(step + 1));
  executable_->Run(arguments_, results_);
  if (outer_step_ && (step + 1) % sync_period_ == 0) outer_step_->Run(outer_arguments_, outer_arguments_);
}

Metrics TrainStep::metrics() const {
  Metrics metrics;
  const auto scalars = std::span(results_).last(metric_names_.size());
  for (size_t i = 0; i < scalars.size(); ++i) metrics[metric_names_[i]] = scalars[i]->Read().At(0);
  metrics["learning/perplexity"] = std::exp(metrics["learning/lm_loss"]);
  return metrics;
}

}  // namespace weft
