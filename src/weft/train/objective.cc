#include "weft/train/objective.h"

#include <algorithm>
#include <limits>

#include "weft/base/random.h"
#include "weft/graph/autodiff.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/source.h"
#include "weft/nn/axes.h"
#include "weft/train/media_columns.h"
#include "weft/train/methods/segments.h"
#include "weft/train/recipes.h"
#include "weft/train/side_effects.h"
#include "weft/train/step_models.h"

namespace weft {
namespace {

enum Column : uint8_t { kInputs, kTargets, kPositions, kSegments, kScored, kExtras };

// A row's masks depend on the step and its place in the whole batch, and not on how that is split.
Tensor DropoutKeys(const Config& config, const Tensor& step, const Tensor& first_row, int64_t rows) {
  const auto seed = static_cast<double>(Random(config.init_weights_seed).Fork("dropout").Below(0, 1 << 24));
  return Hash(Hash(seed, step), first_row + Iota({rows, 1}, 0)).WithAxes(axes::Tokens());
}

void CheckTerms(const std::string& objective, const Terms& terms) {
  const auto check = [&](std::string_view name, const Tensor& term) {
    Require<UsageError>(term && term.dtype() == kF32 && term.shape().empty(),
                        "in the objective {}, {} must be a float32 scalar", objective, name);
  };
  check("the loss", terms.loss);
  for (const auto& [name, metric] : terms.metrics) check(name, metric);
  Require<UsageError>(terms.metrics.contains("learning/lm_loss"),
                      "the objective {} must report the metric learning/lm_loss, from which perplexity follows",
                      objective);
}

Totals CountScored(const Columns& rows) {
  const Tensor by_segment = SumBySegment(Cast(rows.scored, kF32), rows.segments);
  return {Cast(SumAll(rows.scored), kF32), Cast(SumAll(Less(0, by_segment)), kF32)};
}

// For one of so many parts that weigh alike.
Totals Divisors(const Totals& counts, int64_t parts) {
  const auto divisor = [&](const Tensor& count) { return Max(count, 1) * static_cast<double>(parts); };
  return {divisor(counts.tokens), divisor(counts.sequences)};
}

// A part of a batch is its columns, and after them any keys of dropout.
class Tracer {
 public:
  Tracer(const Config& config, Variables& variables, const Tensors& batch)
      : config_(config), variables_(variables), whole_(ColumnsOf(batch)), method_(MethodOf(config)) {
    variables.gathers = true;
    const Totals counts = CountScored(whole_);
    objective_.scored_tokens = counts.tokens;
    objective_.count = method_.by_sequence ? counts.sequences : counts.tokens;
    totals_ = Divisors(counts, 1);
  }

  // The loss, then the metrics, then the statistics. Side losses are no part of an evaluation's loss.
  Tensors Losses(const Tensors& part, QuantizedStep* step) {
    const auto extras_end = part.begin() + kExtras + std::ssize(whole_.extras);
    const Columns rows = ColumnsOf({part.begin(), extras_end});
    StepModels models(config_, variables_, objective_.fixed, rows, step,
                      extras_end == part.end() ? Tensor() : *extras_end);
    const bool by_part = step != nullptr && config_.use_tunix_gradient_accumulation;
    const Totals totals = by_part ? Divisors(CountScored(rows), config_.gradient_accumulation_steps) : totals_;
    Terms terms = method_.terms(config_, models, rows, totals, step != nullptr ? step->number : Tensor());
    if (!config_.objective.empty()) CheckTerms(config_.objective, terms);
    objective_.metrics = std::move(terms.metrics);
    for (const auto& [name, term] : SideTerms(variables_.losses, whole_.segments, whole_.scored)) {
      objective_.metrics["learning/" + name] = term;
      if (step != nullptr) terms.loss = terms.loss + term;
    }
    Tensors losses{terms.loss};
    for (const auto& [name, metric] : objective_.metrics) losses.push_back(metric);
    for (const Statistic& statistic : variables_.statistics) losses.push_back(statistic.value);
    return losses;
  }

  // Those, then the gradients of the weights that are trained, then a magnitude for each delayed scale.
  Tensors LossesAndGradients(const Tensors& part, QuantizedStep& step) {
    Function function{{}, Losses(part, &step)};
    const std::vector<bool> trainable = Trainable(config_, variables_.weights);
    for (size_t i = 0; i < trainable.size(); ++i) {
      if (trainable[i]) function.parameters.push_back(variables_.weights[i].parameter);
    }
    for (const auto& [name, delayed] : step.scales) function.parameters.push_back(delayed.scale);
    auto [values, gradients] = Differentiate(function);
    values.insert(values.end(), gradients.begin(), gradients.end());
    return values;
  }

  // Part i is every row that leaves i when divided by their number, so each device splits its own rows.
  Tensors Accumulate(const Tensors& batch, QuantizedStep& step) {
    const int64_t parts = config_.gradient_accumulation_steps;
    Tensors stacks;
    for (const Tensor& column : batch) stacks.push_back(Deal(column, 0, parts));
    const Tensor filled =
        Reshape(MaxOver(Select(Sum(Sum(stacks[kScored], 2), 1), Iota({parts, 1, 1}, 0) + 1, 0), 0), {});
    ScanBuilder scan(parts, {}, false, "micro-batch");
    Tensors carries;
    if (method_.ends_early) carries.push_back(scan.EndAfter(filled));
    Tensors part;
    for (const Tensor& stack : stacks) part.push_back(scan.Slice(stack));
    Tensors sums;
    const Tensors terms = LossesAndGradients(part, step);
    std::vector joins(1 + objective_.metrics.size(), Reduction::kSum);
    for (const Statistic& statistic : variables_.statistics) joins.push_back(statistic.join);
    joins.resize(terms.size() - step.scales.size(), Reduction::kSum);
    joins.resize(terms.size(), Reduction::kMax);
    for (const Tensor& term : terms) {
      const bool largest = joins[sums.size()] == Reduction::kMax;
      const Tensor so_far = scan.Carry(Full(term.type().As(kF32), largest ? std::numeric_limits<float>::lowest() : 0));
      sums.push_back(largest ? Max(so_far, term) : so_far + Cast(term, kF32));
    }
    carries.insert(carries.end(), sums.begin(), sums.end());
    const Tensors last = scan.Finish(carries);
    return {last.end() - std::ssize(sums), last.end()};
  }

  // Takes the loss, the metrics and the statistics from `next` on.
  Objective Finish(Tensors::const_iterator& next) {
    objective_.loss = *next++;
    for (auto& [name, metric] : objective_.metrics) metric = *next++;
    for (Statistic& statistic : variables_.statistics) statistic.value = *next++;
    return objective_;
  }

 private:
  const Config& config_;
  Variables& variables_;
  Columns whole_;
  Method method_;
  Totals totals_;
  Objective objective_;
};

}  // namespace

Tensors BatchParameters(const Config& config, int64_t rows) {
  Types columns = MethodOf(config).extras;
  columns.insert(columns.begin(), kExtras, {kI32});
  for (Type& column : columns) column.shape.insert(column.shape.begin(), config.max_target_length);
  std::ranges::copy(MediaColumnTypes(config), std::back_inserter(columns));
  Tensors batch;
  for (Type& column : columns) {
    column.shape.insert(column.shape.begin(), rows);
    column.axes = axes::Loaded();
    column.axes.resize(column.shape.size());
    batch.push_back(Parameter(column));
  }
  return batch;
}

std::vector<Array> ArraysOf(const Batch& batch) {
  std::vector<Array> arrays{batch.inputs, batch.targets, batch.positions, batch.segments, batch.scored};
  arrays.insert(arrays.end(), batch.extras.begin(), batch.extras.end());
  return arrays;
}

Columns ColumnsOf(const Tensors& columns) {
  return {columns[kInputs],   columns[kTargets], columns[kPositions],
          columns[kSegments], columns[kScored],  {columns.begin() + kExtras, columns.end()}};
}

Objective TraceLoss(const Config& config, Variables& variables, const Tensors& batch) {
  Tracer tracer(config, variables, batch);
  const Tensors all = tracer.Losses(batch, nullptr);
  auto next = all.begin();
  return tracer.Finish(next);
}

Objective TraceGradients(const Config& config, Variables& variables, Tensors batch, const Tensor& step,
                         const Tensor& first_row) {
  Tracer tracer(config, variables, batch);
  if (step && config.enable_dropout && (config.dropout_rate > 0 || config.projector_dropout_for_vit > 0)) {
    batch.push_back(DropoutKeys(config, step, first_row ? first_row : Full({kI32}, 0), batch[kInputs].size(0)));
  }
  QuantizedStep quantized{step};
  const Tensors all = config.gradient_accumulation_steps > 1 ? tracer.Accumulate(batch, quantized)
                                                             : tracer.LossesAndGradients(batch, quantized);
  auto next = all.begin();
  Objective objective = tracer.Finish(next);
  for (const bool trained : Trainable(config, variables.weights)) {
    Tensor& gradient = objective.gradients.emplace_back(trained ? *next++ : Tensor());
    if (trained && gradient.dtype() == kF32) gradient = Cast(gradient, ParseDType(config.grad_dtype));
  }
  for (const auto& [name, mask] : quantized.masks) objective.states["sparsity/" + name] = mask;
  for (const auto& [name, delayed] : quantized.scales) {
    objective.states["fp8/" + name + "_scale"] = {delayed.scale, delayed.Current()};
    objective.states["fp8/" + name + "_amax_history"] = {delayed.history, delayed.Record(*next++)};
  }
  return objective;
}

}  // namespace weft
