#include "weft/train/hand_over.h"

#include <cstring>

#include "weft/base/error.h"
#include "weft/base/memory.h"
#include "weft/cluster/agree.h"

namespace weft {
namespace {

// Pieces that make up the whole weight, whichever processes hold them.
std::vector<Piece> AllPieces(const Weight& weight, const LaidWeights& trained, const Buffer& buffer) {
  const Mesh& mesh = trained.strategy.mesh;
  const Type& whole = weight.parameter.type();
  const Sharding sharding = WeightSharding(trained.strategy, weight);
  const Type type = ShardType(mesh, whole, sharding);
  if (type.shape == whole.shape) return Whole(buffer->Read()).local;

  std::vector<Piece> pieces;
  const std::vector<int>& own = trained.backend->devices().local;
  for (int local = 0; local < std::ssize(own); ++local) {
    const Array mine = buffer->Read(local);
    const auto add = [&](int device, const Array& shard) {
      std::ranges::copy(PiecesOf(mesh, device, shard, sharding), std::back_inserter(pieces));
    };
    const bool primary = PiecesOf(mesh, own[local], mine, sharding)[0].primary;
    if (cluster::Size() == 1) {
      if (primary) add(own[local], mine);
      continue;
    }
    const Strings devices = cluster::AllGather(std::to_string(own[local]));
    const Strings shards = cluster::AllGather(
        {reinterpret_cast<const char*>(mine.data()), primary ? static_cast<size_t>(mine.bytes()) : 0});
    for (size_t rank = 0; rank < shards.size(); ++rank) {
      if (shards[rank].empty()) continue;
      const Array shard(type.dtype, type.shape);
      std::memcpy(shard.data(), shards[rank].data(), shard.bytes());
      add(std::stoi(devices[rank]), shard);
    }
  }
  return pieces;
}

}  // namespace

LaidWeights RoomFor(const Weights& weights, const Strategy& strategy, const std::shared_ptr<Backend>& backend) {
  Types shards;
  int64_t bytes = 0;
  for (const Weight& weight : weights) {
    const Type& type = weight.parameter.type();
    bytes += shards.emplace_back(ShardType(strategy.mesh, type, strategy.Suggest(type))).bytes();
  }
  const int64_t free = -cluster::Highest(-backend->available_bytes());
  Require(bytes <= free,
          "the sampler's weights need {} on each of its devices, and {} is free. Raise rollout_tensor_parallelism",
          DescribeBytes(bytes), DescribeBytes(free));
  LaidWeights laid{strategy, backend};
  for (const Type& shard : shards) laid.buffers.push_back(backend->Zeros(shard));
  return laid;
}

void HandOver(const Weights& weights, const LaidWeights& trained, std::span<const LaidWeights> copies) {
  for (size_t i = 0; i < weights.size(); ++i) {
    const std::vector<Piece> pieces = AllPieces(weights[i], trained, trained.buffers[i]);
    const Type& whole = weights[i].parameter.type();
    for (const auto& [strategy, backend, buffers] : copies) {
      const Sharding sharding = strategy.Suggest(whole);
      const Array shard(whole.dtype, ShardType(strategy.mesh, whole, sharding).shape);
      for (int local = 0; local < std::ssize(backend->devices().local); ++local) {
        const Piece wanted = PiecesOf(strategy.mesh, backend->devices().local[local], shard, sharding)[0];
        for (const Piece& piece : pieces) CopyOverlap(piece, wanted);
        buffers[i]->Write(local, shard);
      }
    }
  }
}

}  // namespace weft
