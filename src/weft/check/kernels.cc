#include "weft/check/kernels.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "weft/base/random.h"
#include "weft/graph/autodiff.h"
#include "weft/graph/ops/adamw.h"
#include "weft/graph/ops/attention.h"
#include "weft/graph/ops/cross_entropy.h"
#include "weft/graph/ops/einsum.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/narrow.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/routed.h"
#include "weft/graph/rewrite.h"
#include "weft/runtime/conformance.h"
#include "weft/runtime/run_once.h"

namespace weft {
namespace {

constexpr int64_t kLongestWindow = 4096;  // The reference holds every score.

// One row of the table, and what is run for it.
struct Trial {
  Finding finding;
  Arrays arguments;
  Function function;
  Tensors plain;  // The results as the reference computes them.
};

double Real(int64_t n) { return static_cast<double>(n); }

Trial TrialOf(std::string name, const std::string& detail, const Arrays& arguments, const Function& function) {
  DType coarsest = kF32;
  for (const Array& argument : arguments) {
    if (KernelLimit(argument.dtype()) > KernelLimit(coarsest)) coarsest = argument.dtype();
  }
  return {{std::move(name), std::string(Name(coarsest)) + detail, KernelLimit(coarsest)},
          arguments,
          function,
          function.results};
}

Trial NodeTrial(const Node& node, const std::string& detail, const Arrays& arguments) {
  return TrialOf(std::string(node.op->Name()), detail, arguments,
                 TraceOn(arguments, [&](const Tensors& inputs) { return Rebuild(node, inputs); }));
}

// The first row has one long segment, and then short ones. A second row has only short ones.
Arrays KeyRanges(int64_t rows, int64_t length, int64_t window) {
  const Array first(kI32, {rows, length});
  for (int64_t i = 0, start = 0; i < first.count(); ++i) {
    const int64_t place = i % length;
    if (place == 0 || (i > length - length / 16 && Random(0).Below(i, 20) == 0)) start = place;
    first.Set(i, Real(window == 0 ? start : std::max(start, place + 1 - window)));
  }
  return {first, Tabulate(kI32, first.shape(), [&](int64_t i) { return Real(i % length + 1); })};
}

// One key more or fewer among thousands would be lost in rounding. So every other query gets a high score for a key
// just inside or just outside its range.
void AimAtEdges(const OpCase& op, double scale) {
  const Array& q = op.differentiable[0];
  const Array& k = op.differentiable[1];
  const int64_t length = q.shape()[1];
  const int64_t size = q.shape()[3];
  const int64_t group = q.shape()[2] / k.shape()[2];
  for (int64_t token = 0; token < op.fixed[0].count(); token += 2) {
    const int64_t edge = op.fixed[token / 2 % 2].ints()[token] - token / 4 % 2;
    const Array query = q.Rows(token / length, token / length + 1);
    const Array key = k.Rows(token / length, token / length + 1);
    const int64_t to = token % length * q.shape()[2] * size;
    const int64_t from = std::clamp<int64_t>(edge, 0, length - 1) * k.shape()[2] * size;
    for (int64_t i = 0; i < q.shape()[2] * size; ++i) {
      query.Set(to + i,
                query.At(to + i) + 10 / (scale * Real(size)) * key.At(from + i / size / group * size + i % size));
    }
  }
}

Trial AttentionTrial(AttentionOptions options, const Tensor& q, const Tensor& k) {
  options.window = options.window < k.size(1) ? std::min(options.window, kLongestWindow) : 0;
  const int64_t length = std::min(k.size(1), std::max<int64_t>(640, options.window + options.window / 8));
  const bool is_long = length > 1024;
  const int64_t rows = is_long ? 1 : 2;
  const int64_t kv_heads = is_long ? 1 : std::min<int64_t>(k.size(2), 2);
  const int64_t group = std::min<int64_t>(q.size(2) / k.size(2), is_long ? 2 : 8);
  const int64_t size = q.size(3);

  // The scores are spread widely enough for a cap to bend them.
  const double deviation = std::max(2.5, options.soft_cap / 8.0) / (options.scale * std::sqrt(Real(size)));
  const Shape kv{rows, length, kv_heads, size};
  const OpCase op{"attention",
                  {Normal({rows, length, kv_heads * group, size}, 1, deviation), Normal(kv, 2), Normal(kv, 3)},
                  KeyRanges(rows, length, options.window),
                  [&](const Tensors& t) { return Attention(t[0], t[1], t[2], {t[3], t[4]}, options); }};
  AimAtEdges(op, options.scale);
  std::string detail = fmt::format(", {}:{} heads of {}", kv_heads * group, kv_heads, size);
  if (options.window != 0) detail += fmt::format(", window {}", options.window);
  if (options.soft_cap != 0) detail += fmt::format(", cap {}", options.soft_cap);
  const Arrays arguments = Arguments(op, q.dtype());
  return TrialOf("attention and gradient", detail, arguments, WithGradients(op, arguments));
}

// It has enough tokens for more than one tile.
Trial LossTrial(const Node& node, const LogitOptions& options) {
  const Tensor& hidden = node.inputs[0];
  const Tensor& table = node.inputs[1];
  const Shape tokens{2, 640};
  const int64_t width = std::min<int64_t>(hidden.size(2), 256);
  const int64_t vocabulary = std::min<int64_t>(table.size(options.tied ? 0 : 1), 2003);
  const double deviation = std::max(2.0, options.soft_cap / 10.0) / (options.scale * std::sqrt(Real(width)));
  return NodeTrial(
      node, options.soft_cap != 0 ? fmt::format(", cap {}", options.soft_cap) : "",
      {Normal({tokens[0], tokens[1], width}, 1).As(hidden.dtype()),
       Normal(options.tied ? Shape{vocabulary, width} : Shape{width, vocabulary}, 2, deviation).As(table.dtype()),
       Ids(tokens, 3, vocabulary), Ids(tokens, 4, 3).As(kF32)});
}

// Any op that treats rows alike. AdamW's second moment and scalars must be positive.
Trial RowwiseTrial(const Node& node) {
  const bool adamw = node.As<AdamWOp>() != nullptr;
  const bool of_weights = adamw || node.As<SumSquaresOp>() != nullptr;
  Arrays arguments;
  for (const Tensor& input : node.inputs) {
    Shape shape = input.shape();
    for (int i = 0; i + 1 < input.rank(); ++i) shape[i] = std::min<int64_t>(shape[i], i == 1 ? 29 : 2);
    if (of_weights && input.rank() > 0) shape = {131, 257};
    const Random random(arguments.size());
    const bool positive = adamw && arguments.size() >= 3;
    arguments.push_back(Tabulate(input.dtype(), shape, [&](int64_t i) {
      return positive ? 0.5 + random.Uniform(i) / 2 : 6 * random.Uniform(i) - 3;
    }));
  }
  return NodeTrial(node, of_weights ? "" : fmt::format(", width {}", node.inputs[0].size(-1)), arguments);
}

// A product is a primitive, and the reference would share the CPU's kernel for it. So this one is summed term by term.
Trial ProductTrial(DType dtype) {
  const Arrays arguments{Normal({70, 520}, 1).As(dtype), Normal({520, 136}, 2).As(dtype)};
  Trial trial = TrialOf("matrix product", "", arguments,
                        TraceOn(arguments, [](const Tensors& t) { return Tensors{Einsum("ik,kj->ij", t[0], t[1])}; }));
  const Tensors& in = trial.function.parameters;
  trial.plain = {Squeeze(Sum(ExpandDims(Cast(in[0], kF32), 2) * Cast(in[1], kF32), 1), 1)};
  return trial;
}

// One expert gets half of the rows and the last gets none. Some choices are dropped.
Trial RoutedTrial(DType dtype) {
  const Array experts = Tabulate(
      kI32, {2, 75, 3}, [](int64_t i) { return i % 2 == 0 ? 1 : static_cast<double>(Random(0).Below(i, 6)) - 1; });
  const OpCase op{"routed", {Normal({2, 75, 1, 136}, 1), Normal({6, 136, 72}, 2)}, {experts}, [](const Tensors& t) {
                    return RoutedProduct(t[0], t[1], t[2]);
                  }};
  const Arrays arguments = Arguments(op, dtype);
  return TrialOf("routed product and gradient", "", arguments, WithGradients(op, arguments));
}

// Every format holds these small integers.
Trial NarrowTrial(const NarrowProductOp& op, DType dtype) {
  const auto operand = [&](const Shape& shape, uint64_t seed) {
    return Tabulate(dtype, shape, [&](int64_t i) { return static_cast<double>(Random(seed).Below(i, 7)) - 3; });
  };
  const Arrays arguments{operand({64, 512}, 1), operand({512, 128}, 2)};
  const auto product = [&](const Tensors& t) {
    return Tensors{Emit<NarrowProductOp>(t, EinsumOp("ik", "kj", "ij", {}), op.left, op.right)};
  };
  return TrialOf("narrow product", fmt::format(", {} x {}", op.left.element, op.right.element), arguments,
                 TraceOn(arguments, product));
}

// Layers repeat their ops, so a trial with the name and detail of an earlier one is dropped.
std::vector<Trial> TrialsOf(const Tensors& nodes) {
  std::vector<Trial> trials;
  const auto add = [&](Trial trial) {
    const auto same = [&](const Trial& other) {
      return other.finding.name == trial.finding.name && other.finding.detail == trial.finding.detail;
    };
    if (std::ranges::none_of(trials, same)) trials.push_back(std::move(trial));
  };
  std::set<DType> products;
  for (const Tensor& first : nodes) {
    const Node& node = first.node();
    if (node.As<AnnotateOp>() || node.As<GradientOp<AttentionOp>>()) continue;
    if (const auto* attention = node.As<AttentionOp>()) {
      add(AttentionTrial(attention->options, node.inputs[0], node.inputs[1]));
    } else if (const auto* loss = node.As<CrossEntropyOp>()) {
      add(LossTrial(node, loss->options));
    } else if (const auto* narrow = node.As<NarrowProductOp>()) {
      add(NarrowTrial(*narrow, node.inputs[0].dtype()));
    } else if (IsRouted(node)) {
      add(RoutedTrial(first.dtype()));
    } else if (node.As<EinsumOp>()) {
      if (products.insert(first.dtype()).second) add(ProductTrial(first.dtype()));
    } else if (!Definition(*node.op, node.inputs).results.empty()) {
      add(RowwiseTrial(node));
    }
  }
  return trials;
}

}  // namespace

Findings CheckKernels(const Tensors& nodes, Backend& backend, Backend& reference) {
  Findings findings;
  for (auto& [finding, arguments, function, plain] : TrialsOf(nodes)) {
    const Arrays expected = Evaluate(reference, {function.parameters, plain}, arguments);
    std::vector<Buffer> inputs;
    for (const Array& argument : arguments) inputs.push_back(backend.Share(argument));
    const std::vector<Buffer> results = RunOnce(backend, function, inputs, {.name = "check"});
    for (int local = 0; const int device : backend.devices().local) {
      for (size_t i = 0; i < results.size(); ++i) {
        finding.Compare(results[i]->Read(local), expected[i], fmt::format("result {} on device {}", i, device));
      }
      ++local;
    }
    findings.push_back(finding);
  }
  return findings;
}

}  // namespace weft
