// The ops that read a table with a row for each word.

#include <algorithm>

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/tiled_cross_entropy.h"
#include "weft/sharding/partitioner.h"

namespace weft::sharding {
namespace {

constexpr int64_t kLogitsAtOnce = 1 << 24;

// Indices into this device's rows of the table, and for each whether the word is among them.
struct OwnWords {
  Tensor ids, present;
};

OwnWords Locate(const Seat& place, const Split& split, const Tensor& whole_table, const Tensor& ids) {
  const auto words = static_cast<double>(whole_table.size(0));
  const double own = words / place.Size(split.axes);
  const Tensor shifted = Min(Max(ids, 0), words - 1) - place.Index(split.axes) * own;
  return {shifted, ExpandDims(Less(-1, shifted) * Less(shifted, own), -1)};
}

}  // namespace

// The table stays where it is: the ids travel to it, and the rows travel back.
Shards PartitionTake(Partitioner& p, const Node& node) {
  Signature signature(p, node, fmt::format("vw,{0}->{0}w", Letters(node.inputs[1].rank())));
  signature.FollowInputs();
  const Split words = signature.SplitOf('v');
  if (words.axes.empty()) return signature.Apply();
  const Tensors in = signature.LocalInputs();
  const auto [ids, present] = Locate(p.place(), words, node.inputs[0], in[1]);
  return signature.Outputs({Select(present, Take(in[0], ids), 0)});
}

Shards PartitionScatterAdd(Partitioner& p, const Node& node) {
  Signature signature(p, node, fmt::format("vw,{0},{0}w->vw", Letters(node.inputs[1].rank())));
  signature.Propose("vw", p.Settled(node.types[0], p.ShardingOf(node.inputs[0])));
  signature.FollowInput(2);
  Shards outputs = signature.Outputs({Tensor()});
  Tensors in = signature.LocalInputs();
  if (const Split words = signature.SplitOf('v'); !words.axes.empty()) {
    const auto [ids, present] = Locate(p.place(), words, node.inputs[0], in[1]);
    in = {in[0], ids, Select(present, in[2], 0)};
  }
  outputs[0].local = ScatterAdd(p.Local(node.inputs[0], outputs[0].sharding), in[1], in[2]);
  return outputs;
}

// Each device has the logits of its own words, and only a few numbers a token cross the vocabulary's axes.
Shards PartitionCrossEntropy(Partitioner& p, const Node& node) {
  const auto& op = *node.As<CrossEntropyOp>();
  const Tensor& table = node.inputs[1];
  Signature signature(p, node, fmt::format("bt_,{0},bt,bt->,bt,bt,bt_,{0}", op.options.tied ? "v_" : "_v"));
  signature.FollowInput(1);
  signature.FollowInputs();
  Tensors in = signature.LocalInputs();
  if (const Sharding now = p.ShardingOf(table); now != signature.OfInput(1)) {  // Gathered in the smaller dtype.
    in[1] = Reshard(p.place(), {Cast(p.Local(table, now), in[0].dtype()), now}, signature.OfInput(1));
  }
  const MeshAxes words = signature.SplitOf('v').axes;
  if (words.empty()) return signature.Outputs(weft::Apply(node.op, in, node.layer));

  const int64_t tile = std::max<int64_t>(kLogitsAtOnce / in[1].size(op.options.tied ? 0 : 1), 512);
  Shards outputs = signature.Outputs(CrossEntropyByTiles(op, in, p.place().GroupOf(words), tile));
  for (int i = 0; i < 3; ++i) {
    std::erase_if(outputs[i].sharding.partial, [&](const std::string& axis) { return Has(words, axis); });
  }
  return outputs;
}

}  // namespace weft::sharding
