#include "weft/quant/quantize.h"

#include "weft/base/random.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/source.h"
#include "weft/graph/rewrite.h"
#include "weft/quant/mixed.h"
#include "weft/quant/product.h"
#include "weft/quant/sparsity.h"

namespace weft {
namespace {

class Quantizer {
 public:
  Quantizer(const Config& config, const Weights& weights, QuantizedStep* step) : config_(config), step_(step) {
    Strings names;
    for (const Weight& weight : weights) {
      if (!IsPlainProjection(weight)) continue;
      const Tensor kernel = pruned_[weight.parameter] = PruneOnSchedule(weight);
      kernels_[kernel] = names.emplace_back(weight.name.substr(0, weight.name.rfind('/')));
      if (config.quantization != "intmp") pending_[names.back()] = SchemeOf(config);
    }
    if (config.quantization == "intmp") pending_ = ReadMixedSchemes(config.quant_cfg_path, names);
  }

  Tensors Run(const Tensors& roots) {
    const Tensors results = Rewrite(roots, pruned_, Rule());
    if (!pending_.empty())
      Fail("the kernel of {} is in no plain product, and cannot be quantized", pending_.begin()->first);
    return results;
  }

 private:
  // A scan that is being traced again.
  struct Loop {
    ScanBuilder scan;
    int64_t length;
  };

  // A mask that outlasts its step is state. It marks what is dropped, so that its first zeros drop nothing.
  Tensor PruneOnSchedule(const Weight& weight) {
    const Tensor& kernel = weight.parameter;
    const int64_t start = config_.IsSet("weight_sparsity_start_step") ? config_.weight_sparsity_start_step : 0;
    const int64_t period = config_.IsSet("weight_sparsity_update_step") ? config_.weight_sparsity_update_step : 1;
    const bool scheduled = config_.weight_sparsity_n > 0 && (start > 0 || period > 1);
    if (!scheduled || step_ == nullptr || !step_->number) return Prune(config_, kernel);
    const Tensor since = step_->number - static_cast<double>(start + 1);
    Tensor dropped = Less(-1, since) * (1 - Survivors(config_, kernel));
    if (period > 1) {
      const Tensor kept = Parameter(kernel.type().As(kI32));
      dropped = Select(Equal(Remainder(since, static_cast<double>(period)), 0), dropped, kept);
      step_->masks[weight.name] = {kept, dropped};
    }
    return Select(dropped, 0, kernel);
  }

  RewriteRule Rule() {
    return [this](const Node& node, const Tensors& inputs) {
      if (const auto* scan = node.As<ScanOp>()) return Scan(*scan, inputs);
      const auto* einsum = node.As<EinsumOp>();
      return einsum != nullptr && kernels_.contains(Uncast(inputs[1])) ? Project(*einsum, inputs)
                                                                       : Rebuild(node, inputs);
    };
  }

  Tensors Scan(const ScanOp& op, const Tensors& inputs) {
    Loop loop{ScanBuilder(op.length, op.remat, op.reverse, op.name), op.length};
    Tensors arguments = inputs;
    for (int i = 0; i < op.carries + op.stacks; ++i) {
      arguments[i] = i < op.carries ? loop.scan.Carry(inputs[i]) : loop.scan.Slice(inputs[i]);
      if (kernels_.contains(inputs[i])) kernels_[arguments[i]] = kernels_.at(inputs[i]);
    }
    loops_.push_back(&loop);
    const Tensors results = Call(op.body, arguments, Rule());
    loops_.pop_back();
    return loop.scan.Finish({results.begin(), results.begin() + op.carries},
                            {results.begin() + op.carries, results.end()});
  }

  Tensors Project(const EinsumOp& einsum, Tensors inputs) {
    const std::string name = kernels_.at(Uncast(inputs[1]));
    Require(pending_.contains(name), "the kernel of {} is in two products, and cannot be quantized", name);
    const Scheme scheme = pending_.extract(name).mapped();
    if (!scheme.input.format && !scheme.kernel.format) return {Emit<EinsumOp>(inputs, einsum)};
    if (step_ == nullptr) return QuantizedEinsumOp(einsum, ForInference(scheme)).Define(inputs);
    if (scheme.stochastic() && step_->number) inputs.push_back(Key(name));
    if (scheme.delayed()) {
      Declare(name + "/input", scheme.input.format, inputs);
      Declare(name + "/kernel", scheme.kernel.format, inputs);
      Declare(name + "/output_grad", scheme.gradient_to_input.format, inputs);
    }
    return {Emit<QuantizedEinsumOp>(inputs, einsum, scheme)};
  }

  Tensor Key(const std::string& name) {
    const Random random = Random(config_.init_weights_seed).Fork("rounding").Fork(name);
    Tensor key = Hash(static_cast<double>(random.Below(0, 1 << 24)), step_->number);
    for (Loop* loop : loops_) key = Hash(key, loop->scan.Slice(Iota({loop->length}, 0)));
    return key;
  }

  // Declares a scale for each layer, and adds this layer's to the inputs.
  void Declare(const std::string& name, const NumberFormat& format, Tensors& inputs) {
    const auto declare = [&](int64_t size) {
      Type type{kF32};
      for (const Loop* loop : loops_) type.shape.push_back(loop->length);
      type.shape.push_back(size);
      const Tensor parameter = Parameter(type);
      Tensor& own = inputs.emplace_back(parameter);
      for (Loop* loop : loops_) own = loop->scan.Slice(own);
      return parameter;
    };
    step_->scales[name] = {declare(DelayedScale::kSteps), declare(1), format};
  }

  const Config& config_;
  QuantizedStep* step_;
  TensorMap pruned_;                       // Whole stacks, so that a pipeline sums a gradient before the mask meets it.
  std::map<Tensor, std::string> kernels_;  // And their slices, with the name of the projection.
  std::map<std::string, Scheme> pending_;  // The projections that are yet to be met.
  std::vector<Loop*> loops_;
};

}  // namespace

Head Quantize(const Config& config, Variables& variables, Head head, QuantizedStep* step) {
  if (config.quantization.empty() && config.weight_sparsity_n == 0) return head;
  Quantizer quantizer(config, variables.weights, step);
  head.hidden = variables.Transform({head.hidden}, [&](const Tensors& roots) { return quantizer.Run(roots); })[0];
  return head;
}

}  // namespace weft
