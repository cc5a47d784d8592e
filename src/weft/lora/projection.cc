#include "weft/lora/projection.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "weft/base/pattern.h"
#include "weft/graph/ops/einsum.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/routed.h"
#include "weft/graph/rewrite.h"
#include "weft/models/model.h"
#include "weft/quant/tiles.h"

namespace weft {
namespace {

constexpr std::string_view kKernel = "/kernel";
constexpr int64_t kUsualTile = 64;

int64_t Depth(const Projection& p) {
  return Count(std::span(p.kernel.parameter.shape()).subspan(p.leading(), p.inputs));
}
int64_t Columns(const Projection& p) { return Count(std::span(p.kernel.parameter.shape()).last(p.outputs)); }

// The kernel's type with `count` of its dimensions, from `first` on, made one.
Type Replaced(Type type, int first, int count, int64_t size, std::string_view axis) {
  type.shape.erase(type.shape.begin() + first + 1, type.shape.begin() + first + count);
  type.axes.erase(type.axes.begin() + first + 1, type.axes.begin() + first + count);
  type.shape[first] = size;
  type.axes[first] = axis;
  return type;
}

// How many of the right operand's first dimensions are summed over, if the others are its own. Otherwise 0.
int SummedDimensions(const EinsumOp& einsum) {
  const size_t count = einsum.right.find_first_of(einsum.out);
  const bool plain = count != std::string::npos && einsum.right.find_first_of(einsum.left, count) == std::string::npos;
  return plain ? static_cast<int>(count) : 0;
}

// `weights` has the tensors that hold a weight, or a layer of it. The first product that reads one says what it is.
void Find(const Tensors& roots, std::map<Tensor, Projection*> weights) {
  for (const Tensor& first : SortNodes(roots)) {
    const Node& node = first.node();
    if (const auto* scan = node.As<ScanOp>()) {
      std::map<Tensor, Projection*> inner;
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (weights.contains(node.inputs[i])) inner[scan->body.parameters[i]] = weights[node.inputs[i]];
      }
      Find(scan->body.results, inner);
    } else if (const auto* op = node.As<ElementwiseOp>(); op != nullptr && op->math == Math::kCast) {
      if (weights.contains(node.inputs[0])) weights[first] = weights[node.inputs[0]];
    } else if (node.inputs.size() > 1 && weights.contains(node.inputs[1]) && weights[node.inputs[1]]->inputs == 0) {
      Projection& projection = *weights[node.inputs[1]];
      projection.routed = node.As<RoutedProductOp>() != nullptr;
      if (projection.routed) projection.inputs = 1;
      if (const auto* einsum = node.As<EinsumOp>(); einsum != nullptr && projection.kernel.name.ends_with(kKernel)) {
        projection.inputs = SummedDimensions(*einsum);
      }
      projection.outputs = node.inputs[1].rank() - projection.inputs - (projection.routed ? 1 : 0);
    }
  }
}

}  // namespace

std::string Projection::module() const { return routed ? kernel.name : kernel.name.substr(0, kernel.name.rfind('/')); }

Weights Projection::Factors(std::string_view kind, int64_t rank) const {
  const Type type = kernel.parameter.type().As(kF32);
  const std::string name = kernel.name + std::string(kind);
  return {{name + "a", Parameter(Replaced(type, leading() + inputs, outputs, rank, ""), kernel.name),
           Initializer::Uniform(std::sqrt(2 / static_cast<double>(Depth(*this))))},
          {name + "b", Parameter(Replaced(type, leading(), inputs, rank, ""), kernel.name), Initializer::Constant(0)}};
}

Weights Projection::Coded(const Config& config) const {
  const TileCoding coding = ParseTileCoding(config.lora_weight_qtype);
  const int64_t depth = Depth(*this);
  const int64_t tile = config.lora_tile_size > 0 ? config.lora_tile_size : std::gcd(depth, kUsualTile);
  Require<UsageError>(depth % tile == 0 && tile % CodesInWord(coding) == 0,
                      "{} has {} inputs, so lora_weight_qtype={} needs a lora_tile_size that divides that and is a "
                      "multiple of {}, and not {}",
                      module(), depth, config.lora_weight_qtype, CodesInWord(coding), tile);
  const Type& whole = kernel.parameter.type();
  const Type matrix = Replaced(whole, leading() + inputs, outputs, Columns(*this), whole.axis(leading() + inputs));
  const auto part = [&](DType dtype, int64_t rows) {
    return Parameter(Replaced(matrix.As(dtype), leading(), inputs, rows, whole.axis(leading())), kernel.name);
  };
  // A model that is not loaded gets any codes, and scales that give about the kernel's own deviation.
  return {{kernel.name + std::string(kWords), part(kI32, depth / CodesInWord(coding)),
           Initializer::Uniform(INT32_MAX / std::sqrt(3.0))},
          {kernel.name + std::string(kScales), part(kF32, depth / tile),
           Initializer::Constant(2 * kernel.initializer.value / Levels(coding).back())}};
}

Tensor Projection::Widened(const Config& config, const Tensor& words, const Tensor& scales, DType dtype) const {
  Shape shape(words.shape().begin(), words.shape().end() - 2);
  std::ranges::copy(std::span(kernel.parameter.shape()).last(inputs + outputs), std::back_inserter(shape));
  return Reshape(Emit<WidenTilesOp>({words, scales}, ParseTileCoding(config.lora_weight_qtype), dtype), shape);
}

Tensor Projection::Merged(const Tensor& plain, const Tensor& a, const Tensor& b, double scale) const {
  const int64_t rank = a.size(-1);
  const int64_t count = a.count() / rank / Depth(*this);
  const Tensor change = Einsum("nir,nro->nio", Reshape(a * scale, {count, Depth(*this), rank}),
                               Reshape(b, {count, rank, Columns(*this)}));
  return Cast(Cast(plain, kF32) + Reshape(change, plain.shape()), plain.dtype());
}

Projections ProjectionsOf(const Config& config) {
  Variables variables;
  const Tensor ids = Parameter({kI32, {1, 1}});
  const Head head = TraceModel(config, variables, Pass::OverPackedRows(ids, ids), ids);
  Projections projections;
  for (const Weight& weight : variables.weights) projections.push_back({weight});
  std::map<Tensor, Projection*> weights;
  for (Projection& projection : projections) weights[projection.kernel.parameter] = &projection;
  Find({head.hidden}, weights);
  std::erase_if(projections, [](const Projection& projection) { return projection.inputs == 0; });
  return projections;
}

Strings TargetsOf(const Config& config, const Projections& projections) {
  const std::string& pattern = config.lora_module_path;
  Strings all;
  for (const Projection& projection : projections) all.push_back(projection.module());
  std::vector<bool> matches;
  try {
    MatchNames(pattern, {}, Extent::kWhole);  // So that a fault shows it as it was given.
    matches = MatchNames(fmt::format("(?:.*/)?(?:{})", pattern), all, Extent::kWhole);
  } catch (const Error& error) {
    Fail<UsageError>("lora_module_path: {}", error.what());
  }
  Strings targets;
  for (size_t i = 0; i < all.size(); ++i) {
    if (pattern.empty() ? !projections[i].routed && !projections[i].is_router() : matches[i]) targets.push_back(all[i]);
  }
  Require<UsageError>(!targets.empty(),
                      "lora_module_path={} matches no projection. It must match a whole path or its last parts, as "
                      "'query|value' does. This model has:\n  {}",
                      pattern, fmt::join(all, "\n  "));
  return targets;
}

std::string LastParts(const std::string& module) { return module.substr(module.rfind('/', module.rfind('/') - 1) + 1); }

double AdapterScale(const Config& config) {
  return config.lora_alpha > 0 ? config.lora_alpha / static_cast<double>(config.lora_rank) : 1;
}

}  // namespace weft
