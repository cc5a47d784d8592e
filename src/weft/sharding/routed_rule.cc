// The experts' products. Their tokens are cut as everywhere, and their matrices as under FSDP and tensor parallelism.

#include <algorithm>

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/routed.h"
#include "weft/graph/rewrite.h"
#include "weft/sharding/dispatch.h"
#include "weft/sharding/partitioner.h"

namespace weft::sharding {

// Where the axes that cut the experts also cut the tokens, rows travel. Where they do not, as in decoding, each device
// drops the choices of the others' experts.
Shards PartitionRouted(Partitioner& p, const Node& node) {
  const auto* product = node.As<RoutedProductOp>();
  const std::string letters = product != nullptr && product->transposed ? "_oi" : "_io";
  Signature signature(p, node, product != nullptr ? "bt_i," + letters + ",bt_->bt_o" : "bt_i,bt_o,bt_->_io");
  const Type tokens{kI32, node.inputs[2].shape(), {"activation_batch", "activation_length", ""}};
  const Sharding stored = product != nullptr ? p.ShardingOf(node.inputs[1]) : p.strategy().Suggest(node.types[0]);
  signature.Propose("bt_", p.strategy().Suggest(tokens));
  signature.Propose(letters, stored);

  const Split& experts = stored.dims[0];
  const auto shared =
      std::ranges::count_if(experts.axes, [&](const std::string& axis) { return signature.OfInput(2).Cuts(axis); });
  const bool travels = shared == std::ssize(experts.axes);
  const int64_t count = product != nullptr ? node.inputs[1].size(0) : node.types[0].shape[0];
  const int64_t own = shared == 0 || travels ? count / p.place().Size(experts.axes) : count;

  Tensors in;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    Sharding sharding = signature.OfInput(i);
    if (product != nullptr && i == 1 && own < count) sharding.dims[0] = experts;
    in.push_back(p.Local(node.inputs[i], sharding));
  }
  const auto op = product != nullptr ? node.op : std::make_shared<RoutedOuterOp>(own, Axes());
  if (own == count) return signature.Outputs(Apply(op, in, node.layer));

  if (!travels) in[2] = in[2] - p.place().Index(experts.axes) * static_cast<double>(own);
  Shards outputs = signature.Outputs(
      Apply(travels ? std::make_shared<RemoteOp>(op, p.place().GroupOf(experts.axes), own) : op, in, node.layer));
  auto& [dims, partial] = outputs[0].sharding;
  if (product == nullptr) {
    dims[0] = experts;
    std::erase_if(partial, [&](const std::string& axis) { return Has(experts.axes, axis); });
  } else if (!travels) {
    partial.insert(partial.end(), experts.axes.begin(), experts.axes.end());
    std::ranges::sort(partial);
  }
  return outputs;
}

}  // namespace weft::sharding
