#include "weft/quant/packed_model.h"

#include <algorithm>
#include <utility>

#include "weft/graph/ops/einsum.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/routed.h"
#include "weft/graph/rewrite.h"
#include "weft/nn/axes.h"

namespace weft {
namespace {

constexpr std::array kSuffixes{"/packed", "/packed_scales", "/packed_gains"};

// The plain weights stay in the graph as it is traced, as keys to what stands for them, until nothing reads them.
class PackedReader {
 public:
  void Add(const Tensor& plain, const WeightMatrix& matrix, const Tensors& parts) {
    packed_.emplace(plain, Packed{matrix, parts});
  }

  RewriteRule Rule() {
    return [this](const Node& node, const Tensors& inputs) -> Tensors {
      const auto plain = std::ranges::find_if(inputs, [&](const Tensor& input) { return packed_.contains(input); });
      if (plain == inputs.end()) return Rebuild(node, inputs);
      if (const auto* scan = node.As<ScanOp>()) return Scan(*scan, inputs);
      const Packed& packed = packed_.at(*plain);
      if (const auto* einsum = node.As<EinsumOp>()) return {Project(*einsum, inputs[0], packed, node.types[0])};
      if (node.As<RoutedProductOp>() != nullptr) return {Route(Unrepeated(inputs[0]), packed, inputs[2])};
      if (node.As<TakeOp>() != nullptr && packed.matrix.transposed) {
        return {
            Cast(packed.Gained(TakeColumns(packed.numbers(), inputs[1], packed.matrix.depth)), node.types[0].dtype)};
      }
      if (const auto* op = node.As<ElementwiseOp>(); op != nullptr && op->math == Math::kCast) {
        const Tensor cast = Rebuild(node, inputs)[0];
        packed_.emplace(cast, packed);
        return {cast};
      }
      const Function definition = Definition(*node.op, inputs);
      Require(!definition.results.empty(), "{} is read by {}, and cannot be packed", packed.matrix.name,
              node.op->Name());
      return Call(definition, inputs, Rule());
    };
  }

 private:
  struct Packed {
    bool has_gains() const { return parts.size() == 3; }
    Tensors numbers() const { return {parts.begin(), parts.end() - (has_gains() ? 1 : 0)}; }
    Tensor Gained(const Tensor& x) const { return has_gains() ? x * Cast(parts.back(), x.dtype()) : x; }

    WeightMatrix matrix;
    Tensors parts;
  };

  static Tensor Project(const EinsumOp& einsum, const Tensor& x, const Packed& packed, const Type& result) {
    const WeightMatrix& matrix = packed.matrix;
    Require(einsum.left.starts_with("bt") && x.count() == x.size(0) * x.size(1) * matrix.depth &&
                result.count() == x.size(0) * x.size(1) * matrix.columns,
            "{} is in no plain product, and cannot be packed", matrix.name);
    const Tensor rows = packed.Gained(Reshape(x, {x.size(0), x.size(1), matrix.depth}));
    const Tensor y = PackedProduct(rows, packed.numbers(), matrix.columns);
    return Reshape(y, result.shape).WithAxes(einsum.axes);
  }

  static Tensor Route(const Tensor& x, const Packed& packed, const Tensor& experts) {
    const Tensor rows = packed.has_gains() ? x * Cast(RoutedRows(packed.parts.back(), experts), x.dtype()) : x;
    return PackedProduct(rows, packed.numbers(), packed.matrix.columns, experts);
  }

  Tensors Scan(ScanOp op, const Tensors& inputs) {
    Tensors outer;
    Tensors inner;
    const int end_of_stacks = op.carries + op.stacks;
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (!packed_.contains(inputs[i])) {
        outer.push_back(inputs[i]);
        inner.push_back(op.body.parameters[i]);
        continue;
      }
      Packed own = packed_.at(inputs[i]);
      for (Tensor& part : own.parts) {
        outer.push_back(part);
        part = inner.emplace_back(Parameter(i < end_of_stacks ? Unstacked(part.type()) : part.type(), own.matrix.name));
      }
      if (i < end_of_stacks) op.stacks += static_cast<int>(own.parts.size()) - 1;
      packed_.emplace(op.body.parameters[i], own);
    }
    return op.WithBody({inner, Rewrite(op.body.results, {}, Rule())}, outer);
  }

  std::map<Tensor, Packed> packed_;
};

}  // namespace

WeightMatrix::WeightMatrix(const Weight& weight) : name(weight.name), transposed(name.ends_with("/embedding")) {
  Type type = weight.parameter.type();
  if (type.axis(0) == kLayersAxis) {
    layers = type.shape[0];
    type = Unstacked(type);
  }
  if (IsOfExperts(weight)) {
    experts = type.shape[0];
    type = Unstacked(type);
  }
  const int split = type.axis(0) == axes::kHeads ? 2 : 1;  // Attention's output sums over heads and their features.
  depth = Count(std::span(type.shape).first(split));
  columns = type.count() / depth;
  axes = {type.axis(split), type.axis(0), ""};
  if (transposed) {
    std::swap(depth, columns);
    std::swap(axes[0], axes[1]);
  }
}

Weights WeightMatrix::Packed(Packing packing) const {
  Types types = PackedTypes(packing, depth, columns);
  for (Type& type : types) type.axes = axes;
  if (packing == Packing::kInt4) types.push_back({kBF16, {depth}, {axes[1]}});
  Weights parts;
  for (Type& type : types) {
    if (experts > 0) {
      type = Stacked(type, experts);
      type.axes[0] = axes::kExperts;
    }
    parts.push_back({name + kSuffixes[parts.size()], Parameter(layers > 0 ? Stacked(type, layers) : type, name),
                     Initializer::Constant(0)});
  }
  return parts;
}

bool IsOfExperts(const Weight& weight) {
  const Type& type = weight.parameter.type();
  return type.rank() >= 3 && type.axis(type.rank() - 3) == axes::kExperts;
}

Tensors UsePacked(const NamedArrays& weights, Variables& variables, const Tensors& results) {
  PackedReader reader;
  for (const Weight& weight : std::exchange(variables.weights, {})) {
    const auto values = weights.find(weight.name + kSuffixes[0]);
    if (values == weights.end()) {
      variables.weights.push_back(weight);
      continue;
    }
    const std::optional<Packing> packing = PackingOf({values->second.dtype(), values->second.shape()});
    Require(packing.has_value(), "{} is not a packed matrix", values->first);
    const WeightMatrix matrix(weight);
    const Weights parts = matrix.Packed(*packing);
    reader.Add(weight.parameter, matrix, ParametersOf(parts));
    variables.weights.insert(variables.weights.end(), parts.begin(), parts.end());
  }
  Tensors roots = results;
  for (const State& state : variables.states) roots.push_back(state.next);
  roots = Rewrite(roots, {}, reader.Rule());
  for (size_t i = 0; i < variables.states.size(); ++i) variables.states[i].next = roots[results.size() + i];
  roots.resize(results.size());
  return roots;
}

}  // namespace weft
