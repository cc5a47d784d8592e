// The experts' products. Their tokens are cut as everywhere, and their matrices as under FSDP and tensor parallelism.

#include <algorithm>

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/packed.h"
#include "weft/graph/ops/routed.h"
#include "weft/sharding/dispatch.h"
#include "weft/sharding/partitioner.h"

namespace weft::sharding {
namespace {

// The letters of the matrices, less the experts'.
std::string LettersOf(const Node& node) {
  if (node.As<PackedProductOp>() != nullptr) return "_oi_";
  const auto* product = node.As<RoutedProductOp>();
  return product != nullptr && product->transposed ? "_oi" : "_io";
}

}  // namespace

// Where the axes that cut the experts also cut the tokens, rows travel. Where they do not, as in decoding, each device
// drops the choices of the others' experts.
Shards PartitionRouted(Partitioner& p, const Node& node) {
  const bool outer = node.As<RoutedOuterOp>() != nullptr;
  const size_t last = node.inputs.size() - 1;
  const std::string letters = LettersOf(node);
  std::string spec = "bt_i,";
  for (size_t i = 1; i < last; ++i) spec += (outer ? "bt_o" : letters) + ",";
  Signature signature(p, node, spec + "bt_->" + (outer ? letters : "bt_o"));
  const Type tokens{kI32, node.inputs[last].shape(), {"activation_batch", "activation_length", ""}};
  const Sharding stored = outer ? p.strategy().Suggest(node.types[0]) : p.ShardingOf(node.inputs[1]);
  signature.Propose("bt_", p.strategy().Suggest(tokens));
  signature.Propose(letters, stored);

  const Split& experts = stored.dims[0];
  const auto cuts_tokens = [&](const std::string& axis) { return signature.OfInput(last).Cuts(axis); };
  const bool travels = std::ranges::all_of(experts.axes, cuts_tokens);
  const int64_t count = outer ? node.types[0].shape[0] : node.inputs[1].size(0);
  const int64_t own =
      travels || std::ranges::none_of(experts.axes, cuts_tokens) ? count / p.place().Size(experts.axes) : count;

  Tensors in;
  for (size_t i = 0; i <= last; ++i) {
    Sharding sharding = signature.OfInput(i);
    if (!outer && i > 0 && i < last && own < count) sharding.dims[0] = experts;
    in.push_back(p.Local(node.inputs[i], sharding));
  }
  const auto op = outer ? std::make_shared<RoutedOuterOp>(own, Axes()) : node.op;
  if (own == count) return signature.Outputs(Apply(op, in, node.layer));

  if (!travels) in[last] = in[last] - p.place().Index(experts.axes) * static_cast<double>(own);
  Shards outputs = signature.Outputs(
      Apply(travels ? std::make_shared<RemoteOp>(op, p.place().GroupOf(experts.axes), own) : op, in, node.layer));
  auto& [dims, partial] = outputs[0].sharding;
  if (outer) {
    dims[0] = experts;
    std::erase_if(partial, [&](const std::string& axis) { return Has(experts.axes, axis); });
  } else if (!travels) {
    partial.insert(partial.end(), experts.axes.begin(), experts.axes.end());
    std::ranges::sort(partial);
  }
  return outputs;
}

}  // namespace weft::sharding
