// Distillation (arXiv:1503.02531): a soft loss against the teacher's predictions, a hard one against the text, and a
// distance between the two models' features.

#include "weft/train/methods/distillation.h"

#include <algorithm>
#include <numbers>
#include <numeric>

#include "weft/config/yaml.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/ranking.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/source.h"
#include "weft/graph/scan.h"
#include "weft/train/methods/segments.h"

namespace weft {
namespace {

// An `end` below 0 is unset.
Tensor Scheduled(std::string_view name, double start, double end, const std::string& schedule, const Tensor& progress) {
  Require<UsageError>((schedule == "constant") == (end < 0) || end == start,
                      "distill_{0}_schedule is {1}, and distill_{0}_end is {2}. Set both or neither", name, schedule,
                      end < 0 ? "unset" : "set");
  if (schedule == "constant") return Full({kF32}, start);
  return start + (end - start) * (schedule == "linear" ? progress : (1 - Cos(std::numbers::pi * progress)) / 2);
}

Tensor LogSumExp(const Tensor& logits) {
  const Tensor top = StopGradient(MaxOver(logits, 2));
  return top + Ln(Sum(Exp(logits - top), 2));
}

Tensor Divergence(const Tensor& teacher, const Tensor& student) {
  const Tensor log_p = teacher - LogSumExp(teacher);
  return Sum(Exp(log_p) * (log_p - (student - LogSumExp(student))), 2);
}

struct LogitLosses {
  Tensor soft, hard, z, teacher;
};

// Without a `teacher`, the rows have its largest logits, and both distributions are over those words alone.
LogitLosses CompareLogits(const Config& c, const Head& student, const Head& teacher, const Columns& rows,
                          const Tensor& weights, const Tensor& temperature) {
  const int64_t parts = PartsForLogits(c, rows.inputs);
  const auto deal = [&](const Tensor& x) { return Deal(x, 1, parts); };
  const Tensors stacks{deal(student.hidden), deal(ExpandDims(rows.targets, 2)), deal(ExpandDims(weights, 2)),
                       deal(teacher.hidden ? teacher.hidden : rows.extras[kTopLogits]),
                       teacher.hidden ? Tensor() : deal(rows.extras[kTopIds])};
  const Tensor zero = Full({kF32}, 0);

  ScanBuilder scan(parts);
  const Tensor logits = Logits({scan.Slice(stacks[0]), student.table, student.options});
  const Tensor targets = scan.Slice(stacks[1]);
  const Tensor share = scan.Slice(stacks[2]);
  const Tensor given = scan.Slice(stacks[3]);
  const Tensor theirs = teacher.hidden ? Logits({given, teacher.table, teacher.options}) : given;
  const Tensor ours = teacher.hidden ? logits : TakeAlong(logits, scan.Slice(stacks[4]));
  const Tensor log_sum = LogSumExp(logits);
  Tensors sums{temperature * temperature * Divergence(theirs / temperature, ours / temperature),
               log_sum - TakeAlong(logits, targets), c.z_loss_multiplier * log_sum * log_sum};
  if (teacher.hidden) sums.push_back(LogSumExp(theirs) - TakeAlong(theirs, targets));
  for (Tensor& sum : sums) sum = scan.Carry(zero) + SumAll(share * sum);
  sums = scan.Finish(sums);
  sums.resize(4);
  return {sums[0], sums[1], sums[2], sums[3]};
}

std::vector<int64_t> FeatureLayers(const Config& c, int64_t student, int64_t teacher) {
  Require<UsageError>(student == teacher || !c.distill_layer_indices.empty(),
                      "the student has {} attention layers and the teacher {}. Name those that distill_beta compares "
                      "in distill_layer_indices",
                      student, teacher);
  std::vector<int64_t> layers(c.distill_layer_indices.empty() ? student : 0);
  std::iota(layers.begin(), layers.end(), 0);
  for (const std::string& index : c.distill_layer_indices) {
    const int64_t layer = layers.emplace_back(Yaml::Scalar(index).AsInt().value_or(-1));
    Require<UsageError>(layer >= 0 && layer < std::min(student, teacher),
                        "distill_layer_indices has {}, and both models have layers 0 to {}", index,
                        std::min(student, teacher) - 1);
  }
  return layers;
}

Tensor CompareFeatures(const Config& c, const Tensors& student, const Tensors& teacher, const Tensor& weights) {
  const auto unit = [](const Tensor& x) { return x / Sqrt(Max(Sum(x * x, 2), 1e-12)); };
  const std::vector<int64_t> layers = FeatureLayers(c, std::ssize(student), std::ssize(teacher));
  Tensor sum = Full({kF32}, 0);
  for (const int64_t layer : layers) {
    const Tensor a = Cast(student[layer], kF32);
    const Tensor b = Cast(teacher[layer], kF32);
    Require<UsageError>(a.shape() == b.shape(), "distill_beta needs models of one width, and these have {} and {}",
                        a.size(2), b.size(2));
    const Tensor distance =
        c.distill_feature_loss_type == "cosine" ? 1 - Sum(unit(a) * unit(b), 2) : Mean((a - b) * (a - b), 2);
    sum = sum + SumAll(weights * Squeeze(distance, 2));
  }
  return sum / static_cast<double>(layers.size());
}

Terms Distill(const Config& c, Models& models, const Columns& rows, const Totals& totals, const Tensor& step) {
  const Tensor progress = Min(Cast(step - 1, kF32) / static_cast<double>(c.TotalSteps()), 1);
  const Tensor alpha = Scheduled("alpha", c.distill_alpha, c.distill_alpha_end, c.distill_alpha_schedule, progress);
  const Tensor beta = Scheduled("beta", c.distill_beta, c.distill_beta_end, c.distill_beta_schedule, progress);
  const Tensor temperature = Scheduled("temperature", c.distill_temperature, c.distill_temperature_end,
                                       c.distill_temperature_schedule, progress);
  const bool stored = !c.offline_data_dir.empty();
  const bool features = std::max(c.distill_beta, c.distill_beta_end) > 0;
  Require<UsageError>(!stored || !features, "offline_data_dir keeps no features. Unset it or distill_beta");

  const Tensor weights = Cast(rows.scored, kF32) / totals.tokens;
  const Forward teacher = stored ? Forward() : models.Teacher(features);
  const Forward student = models.Policy(features);
  const LogitLosses losses = CompareLogits(c, student.head, teacher.head, rows, weights, temperature);
  Terms terms{alpha * losses.soft + (1 - alpha) * losses.hard + losses.z,
              {{"learning/lm_loss", losses.hard}, {"learning/z_loss", losses.z}, {"distill/soft_loss", losses.soft}}};
  if (!stored) terms.metrics["distill/teacher_loss"] = losses.teacher;
  if (features) {
    const Tensor distance = beta * CompareFeatures(c, student.features, teacher.features, weights);
    terms.loss = terms.loss + (terms.metrics["distill/out_proj_feature_loss"] = distance);
  }
  return terms;
}

}  // namespace

int64_t PartsForLogits(const Config& config, const Tensor& tokens) {
  constexpr int64_t kMostLogits = 1 << 24;
  const int64_t most_tokens = std::max<int64_t>(kMostLogits / config.vocab_size, 256) * config.device_count;
  int64_t parts = std::min((tokens.count() + most_tokens - 1) / most_tokens, tokens.size(1));
  while (tokens.size(1) % parts != 0) ++parts;
  return parts;
}

Method DistillationMethod(const Config& config) {
  if (config.offline_data_dir.empty()) return {Distill};
  Require<UsageError>(config.distill_top_k <= config.vocab_size, "distill_top_k={} is above vocab_size={}",
                      config.distill_top_k, config.vocab_size);
  return {Distill, {{kI32, {config.distill_top_k}}, {kF32, {config.distill_top_k}}}};
}

}  // namespace weft
