#include "weft/lora/adapted_model.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "weft/graph/is.h"
#include "weft/graph/ops/einsum.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/routed.h"
#include "weft/graph/ops/source.h"
#include "weft/graph/rewrite.h"
#include "weft/lora/projection.h"

namespace weft {
namespace {

// A kernel, or a layer or a cast of it, with what goes with it at that place.
struct Kernel {
  struct Adapter {
    Tensor a, b;
    double scale;
    bool frozen;
  };

  std::vector<Tensor*> Parts() {
    std::vector<Tensor*> parts = words ? std::vector{&words, &scales} : std::vector<Tensor*>();
    for (Adapter& adapter : adapters) parts.insert(parts.end(), {&adapter.a, &adapter.b});
    return parts;
  }

  const Projection* projection;
  Tensor words, scales;  // With these, the kernel's own tensor is only a key, until nothing reads it.
  std::vector<Adapter> adapters;
};

class Transform {
 public:
  Transform(const Config& config, const RankRange& ranks) : config_(config), projections_(ProjectionsOf(config)) {
    if (config.lora_rank > 0) targets_ = TargetsOf(config, projections_);
    if (!ranks.first || config.lora_frozen_rank == 0) return;
    const Tensor place = Iota({config.lora_frozen_rank}, 0);
    chosen_ = Less(place, ExpandDims(ranks.end, 2)) - Less(place, ExpandDims(ranks.first, 2));
  }

  // The model's weights, with the adapters and with codes in place of kernels.
  Weights Declare(const Weights& plain) {
    Weights all;
    const auto add = [&](const Weights& pair) {
      all.insert(all.end(), pair.begin(), pair.end());
      return std::pair(pair[0].parameter, pair[1].parameter);
    };
    for (const Weight& weight : plain) {
      const auto found = std::ranges::find(projections_, weight.name, [](const auto& p) { return p.kernel.name; });
      const bool coded = found != projections_.end() && found->IsCoded(config_);
      if (!coded) all.push_back(weight);
      if (found == projections_.end()) continue;
      Kernel kernel{&*found};
      if (coded) std::tie(kernel.words, kernel.scales) = add(found->Coded(config_));
      if (std::ranges::count(config_.lora_frozen_modules, found->module()) > 0) {
        const auto [a, b] = add(found->Factors(kFrozenAdapter, config_.lora_frozen_rank));
        kernel.adapters.push_back({a, b, 1, true});
      }
      if (std::ranges::count(targets_, found->module()) > 0) {
        const auto [a, b] = add(found->Factors(kTrainedAdapter, config_.lora_rank));
        kernel.adapters.push_back({a, b, AdapterScale(config_), false});
      }
      if (!kernel.Parts().empty()) kernels_.emplace(weight.parameter, kernel);
    }
    return all;
  }

  RewriteRule Rule() {
    return [this](const Node& node, const Tensors& inputs) -> Tensors {
      if (std::ranges::none_of(inputs, [&](const Tensor& input) { return kernels_.contains(input); })) {
        return Rebuild(node, inputs);
      }
      if (const auto* scan = node.As<ScanOp>()) return Scan(*scan, inputs);
      const auto* math = node.As<ElementwiseOp>();
      if (math != nullptr && math->math == Math::kCast) return {View(inputs[0], math->cast_to, nullptr)};
      if (const auto* slice = node.As<SliceOp>()) return {View(inputs[0], inputs[0].dtype(), slice)};
      Require(Is<EinsumOp, RoutedProductOp>(node) && !kernels_.contains(inputs[0]),
              "a kernel of {} is read by {}, and cannot be adapted", node.layer, node.op->Name());
      return {Project(node, inputs)};
    };
  }

 private:
  Tensor Base(const Tensor& key, DType dtype) const {
    const Kernel& kernel = kernels_.at(key);
    return kernel.words ? kernel.projection->Widened(config_, kernel.words, kernel.scales, dtype) : Cast(key, dtype);
  }

  // The kernel in a dtype, or a slice of it, with the adapters that go with that.
  Tensor View(const Tensor& key, DType dtype, const SliceOp* slice) {
    Kernel view{.projection = kernels_.at(key).projection, .adapters = kernels_.at(key).adapters};
    Tensor base = Base(key, dtype);
    if (slice != nullptr) {
      const int first_output = key.rank() - view.projection->outputs;
      const int first_input = first_output - view.projection->inputs;
      const auto cut = [&](Tensor& x, int axis) { x = Slice(x, axis, slice->begin, slice->end); };
      cut(base, slice->axis);
      for (Kernel::Adapter& adapter : view.adapters) {
        if (slice->axis < first_output) cut(adapter.a, slice->axis);
        if (slice->axis < first_input) cut(adapter.b, slice->axis);
        if (slice->axis >= first_output) cut(adapter.b, slice->axis - view.projection->inputs + 1);
      }
    }
    kernels_.emplace(base, view);
    return base;
  }

  Tensor Project(const Node& node, Tensors inputs) const {
    const Kernel& kernel = kernels_.at(inputs[1]);
    const Tensor x = inputs[0];
    inputs[1] = Base(inputs[1], x.dtype());
    Tensor y = Rebuild(node, inputs)[0];
    for (Kernel::Adapter adapter : kernel.adapters) {
      adapter.a = Cast(adapter.a, x.dtype());
      adapter.b = Cast(adapter.b, x.dtype());
      const auto* einsum = node.As<EinsumOp>();
      y = y + (einsum != nullptr
                   ? Change(*einsum, x, adapter)
                   : RoutedProduct(Weighed(adapter, RoutedProduct(x, adapter.a, inputs[2])), adapter.b, inputs[2]));
    }
    return y;
  }

  // The einsum of x and A B. It meets first the factor that it is summed with: B, where a kernel is read backwards.
  Tensor Change(const EinsumOp& einsum, const Tensor& x, const Kernel::Adapter& adapter) const {
    const size_t inputs = adapter.a.rank() - 1;
    std::pair first(adapter.a, einsum.right.substr(0, inputs) + "#");
    std::pair second(adapter.b, "#" + einsum.right.substr(inputs));
    if (einsum.out.find(einsum.right[0]) != std::string::npos) std::swap(first, second);
    std::string thin = einsum.left + "#";
    std::erase_if(thin, [&](char letter) { return (einsum.out + second.second).find(letter) == std::string::npos; });
    const Tensor hidden =
        Emit<EinsumOp>({x, first.first}, einsum.left, first.second, thin, Axes()).Named("adapter_hidden");
    return Emit<EinsumOp>({Weighed(adapter, hidden), second.first}, thin, second.second, einsum.out, einsum.axes);
  }

  // Between the two products, where there is least to multiply.
  Tensor Weighed(const Kernel::Adapter& adapter, const Tensor& hidden) const {
    if (!adapter.frozen || !chosen_) return adapter.scale == 1 ? hidden : hidden * adapter.scale;
    Shape shape = chosen_.shape();
    shape.insert(shape.begin() + 2, hidden.rank() - chosen_.rank(), 1);
    return Select(Reshape(chosen_, shape), hidden, 0);
  }

  Tensors Scan(ScanOp op, const Tensors& inputs) {
    Tensors outer;
    Tensors inner;
    const int end_of_stacks = op.carries + op.stacks;
    for (int i = 0; i < std::ssize(inputs); ++i) {
      const auto found = kernels_.find(inputs[i]);
      if (found == kernels_.end() || !found->second.words) {
        outer.push_back(inputs[i]);
        inner.push_back(op.body.parameters[i]);
      }
      if (found != kernels_.end()) {
        Kernel& own = kernels_[op.body.parameters[i]] = found->second;
        for (Tensor* part : own.Parts()) {
          const Type& type = outer.emplace_back(*part).type();
          *part = inner.emplace_back(Parameter(i < end_of_stacks ? Unstacked(type) : type, part->node().layer));
        }
      }
      if (i + 1 == end_of_stacks) op.stacks = static_cast<int>(outer.size()) - op.carries;
    }
    const Tensor chosen = chosen_;
    if (chosen) chosen_ = inner.emplace_back(Parameter(outer.emplace_back(chosen).type()));
    Function body{inner, Rewrite(op.body.results, {}, Rule())};
    chosen_ = chosen;
    return op.WithBody(std::move(body), outer);
  }

  const Config& config_;
  Projections projections_;
  Strings targets_;
  Tensor chosen_;  // int32 [batch, length, the frozen rank]
  std::map<Tensor, Kernel> kernels_;
};

// The same model on the parameters that were declared under its weights' names.
Head Reading(const Weights& declared, Variables& variables, const Head& head) {
  TensorMap shared;
  for (Weight& weight : variables.weights) {
    const auto theirs = std::ranges::find(declared, weight.name, &Weight::name);
    if (theirs != declared.end()) shared.emplace(std::exchange(weight.parameter, theirs->parameter), theirs->parameter);
  }
  const Tensors results =
      variables.Transform({head.hidden, head.table}, [&](const Tensors& roots) { return Rewrite(roots, shared); });
  return {results[0], results[1], head.options};
}

bool HasKind(std::string_view weight, std::string_view kind) {
  return (weight.ends_with('a') || weight.ends_with('b')) && weight.substr(0, weight.size() - 1).ends_with(kind);
}

}  // namespace

Head TraceAdapted(const Config& config, Variables& variables, const Pass& pass, const Tensor& tokens,
                  QuantizedStep* step, const RankRange& ranks) {
  const Weights declared = std::exchange(variables.weights, {});
  Head head = TraceModel(config, variables, pass, tokens);
  if (config.lora_rank > 0 || config.lora_frozen_rank > 0 || !config.lora_weight_qtype.empty()) {
    Require<UsageError>(config.weight_sparsity_n == 0,
                        "LoRA does not go with weight_sparsity_n. Adapt what `weft export` makes of the sparse model");
    Require<UsageError>(config.quantization.empty() || config.lora_weight_qtype.empty(),
                        "set quantization or lora_weight_qtype, and not both");
    Transform transform(config, ranks);
    variables.weights = transform.Declare(variables.weights);
    const auto adapt = [&](const Tensors& roots) { return Rewrite(roots, {}, transform.Rule()); };
    head.hidden = variables.Transform({head.hidden}, adapt)[0];
  }
  return Quantize(config, variables, declared.empty() ? head : Reading(declared, variables, head), step);
}

Head TraceBase(const Config& config, Variables& adapted, const Pass& pass, const Tensor& tokens) {
  if (adapted.weights.empty()) adapted.weights = AdaptedWeights(config);
  Config base = config;
  base.lora_rank = 0;
  Variables own{.weights = adapted.weights};
  return TraceAdapted(base, own, pass, tokens);
}

Weights AdaptedWeights(const Config& config) {
  Variables variables;
  const Tensor ids = Parameter({kI32, {1, 1}});
  TraceAdapted(config, variables, Pass::OverPackedRows(ids, ids), ids);
  return variables.weights;
}

std::string DescribeAdapter(const Config& config) {
  if (config.lora_rank == 0) return {};
  std::set<std::string> modules;
  for (const std::string& module : TargetsOf(config, ProjectionsOf(config))) modules.insert(LastParts(module));
  Weights trained = AdaptedWeights(config);
  std::erase_if(trained, [](const Weight& weight) { return !IsTrainedAdapter(weight.name); });
  return fmt::format("{} parameters, of rank {} and alpha {:g}, on {}", CountParameters(trained), config.lora_rank,
                     AdapterScale(config) * static_cast<double>(config.lora_rank), fmt::join(modules, ", "));
}

bool IsTrainedAdapter(std::string_view weight) { return HasKind(weight, kTrainedAdapter); }
bool IsAdapter(std::string_view weight) { return IsTrainedAdapter(weight) || HasKind(weight, kFrozenAdapter); }
bool IsCoded(std::string_view weight) { return weight.ends_with(kWords) || weight.ends_with(kScales); }

}  // namespace weft
