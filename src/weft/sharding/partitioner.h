#pragma once

#include "weft/graph/scan.h"
#include "weft/sharding/partition.h"
#include "weft/sharding/reshard.h"

// What the rules for ops share.
namespace weft::sharding {

using Shards = std::vector<Shard>;

// Traces one device's part of one function: the whole step, or the body of a scan.
class Partitioner {
 public:
  explicit Partitioner(Seat place, Pins pins = {}) : place_(std::move(place)), pins_(std::move(pins)) {}

  const Seat& place() const { return place_; }
  const Strategy& strategy() const { return place_.strategy; }

  void Run(const Function& function, const Shards& arguments);

  // The sharding that a value was computed in, and this device's part of it in any sharding.
  const Sharding& ShardingOf(const Tensor& value) const { return shards_.at(value).sharding; }
  Tensor Local(const Tensor& value, const Sharding& sharding);

  // The sharding that its logical axes give a value that is now in `now`, with only deferred sums left open.
  Sharding Settled(const Type& type, const Sharding& now) const;
  Shard Settle(const Tensor& value);

  // Whether the value is a product that is about to be added to another. It stays partial, so that one sum does for
  // both.
  bool IsTerm(const Tensor& value) const { return terms_.contains(value); }

 private:
  void Record(const Tensor& value, Shard shard);

  Seat place_;
  Pins pins_;
  std::set<Tensor> terms_;
  std::map<Tensor, Shard> shards_;
  std::map<std::pair<Tensor, Sharding>, Tensor> resharded_;
};

// An op as in an einsum: a letter for each dimension of each input and output, or _ for one that must be whole.
// It is the same op on each device's shards. An output that lacks a letter is a sum over it.
class Signature {
 public:
  // As in "ab_,_->ab_".
  Signature(Partitioner& partitioner, const Node& node, std::string_view spec);

  // Cuts the letter's dimensions as far towards `split` as the choices made so far allow.
  void Propose(char letter, const Split& split);
  void Propose(std::string_view letters, const Sharding& sharding);
  void FollowInput(size_t input);
  void FollowInputs();

  Split SplitOf(char letter) const;
  Sharding OfInput(size_t input) const;
  Tensors LocalInputs(const MeshAxes& partial = {}) const;
  Shards Outputs(const Tensors& locals, const MeshAxes& partial = {}) const;

  // Runs the op itself. If it is linear, its inputs may stay partial.
  Shards Apply(const MeshAxes& partial = {}) const;

 private:
  Sharding Of(std::string_view letters) const;

  Partitioner& partitioner_;
  const Node& node_;
  std::vector<std::string> inputs_, outputs_;
  std::map<char, Split> splits_;
};

// A different letter for each dimension.
std::string Letters(int rank);

// The rules. Each returns this device's part of the node's outputs.
Shards PartitionOp(Partitioner& partitioner, const Node& node);
Shards PartitionAttention(Partitioner& partitioner, const Node& node);
Shards PartitionTake(Partitioner& partitioner, const Node& node);
Shards PartitionScatterAdd(Partitioner& partitioner, const Node& node);
Shards PartitionCrossEntropy(Partitioner& partitioner, const Node& node);
Shards PartitionRouted(Partitioner& partitioner, const Node& node);
Shards PartitionScan(Partitioner& outer, const Node& node);
Shards PartitionPipeline(Partitioner& partitioner, const Node& node, const Split& layers);

}  // namespace weft::sharding
