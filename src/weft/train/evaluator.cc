#include "weft/train/evaluator.h"

#include <cmath>

#include "weft/sharding/partition.h"
#include "weft/train/feed.h"
#include "weft/train/layout.h"
#include "weft/train/media_columns.h"
#include "weft/train/objective.h"

namespace weft {
namespace {

enum Result : uint8_t { kCount, kTokens, kLoss, kMetrics };

// A student is measured against the text alone.
Config WithoutTeacher(Config config) {
  config.use_distillation = false;
  return config;
}

}  // namespace

Evaluator::Evaluator(const Config& training, Backend& backend) : backend_(&backend) {
  const Config config = WithoutTeacher(WithRoomOfEvaluation(training));
  const Strategy strategy = Strategy(config).WithReplicasJoined();
  mesh_ = strategy.mesh;
  batch_ = BatchParameters(config, config.EvalRows());
  Function function{batch_, {}};
  Pins pins;
  for (const Tensor& column : batch_) pins[column] = RowSharding(config, strategy, column.type());
  row_axes_ = pins[batch_[0]].dims[0].axes;

  Variables variables;
  const Objective objective = TraceLoss(config, variables, batch_);
  function.results = {objective.count, objective.scored_tokens, objective.loss};
  for (const auto& [name, metric] : objective.metrics) {
    metric_names_.push_back(name.starts_with("learning/") ? "eval/avg_" + name.substr(9) : "eval/" + name);
    function.results.push_back(metric);
  }
  CompileOptions options{.name = "eval_step"};
  Weights weights = variables.weights;
  weights.insert(weights.end(), objective.fixed.reference.begin(), objective.fixed.reference.end());
  for (const Weight& weight : weights) {
    if (config.parameter_memory_host_offload) options.on_host.push_back(static_cast<int>(function.parameters.size()));
    pins[function.parameters.emplace_back(weight.parameter)] = WeightSharding(strategy, weight);
  }
  executable_ = backend.Compile(Partition(strategy, function, pins), options);
}

Metrics Evaluator::Run(const std::vector<Buffer>& weights, BatchSource& source,
                       const std::function<bool(int64_t)>& go_on) const {
  Feed feed(*backend_, mesh_, row_axes_, batch_);
  std::vector<Buffer> arguments = feed.buffers();
  arguments.insert(arguments.end(), weights.begin(), weights.end());
  std::vector<Buffer> results(kMetrics + metric_names_.size());
  for (Buffer& result : results) result = backend_->Zeros({kF32});
  std::vector<double> sums(results.size());
  for (int64_t done = 0; go_on(done) && source.Next(feed.batch()); ++done) {
    feed.Send();
    executable_->Run(arguments, results);
    const double count = results[kCount]->Read().At(0);
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += results[i]->Read().At(0) * (i < kLoss ? 1 : count);
  }
  Metrics metrics{{"eval/avg_loss", sums[kLoss] / sums[kCount]},
                  {"eval/total_loss", sums[kLoss]},
                  {"eval/total_weights", sums[kTokens]}};
  for (size_t i = 0; i < metric_names_.size(); ++i) metrics[metric_names_[i]] = sums[kMetrics + i] / sums[kCount];
  if (const auto text = metrics.extract("eval/avg_lm_loss")) metrics["eval/avg_perplexity"] = std::exp(text.mapped());
  return metrics;
}

}  // namespace weft
