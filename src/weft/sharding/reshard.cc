#include "weft/sharding/reshard.h"

#include <algorithm>

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"

namespace weft {
namespace {

// Takes one move at a time, the cheapest first: those that shrink the shard, then exchanges, then gathers.
class Planner {
 public:
  Planner(const Seat& place, Shard shard, const Sharding& to)
      : place_(place), x_(std::move(shard.local)), now_(std::move(shard.sharding)), to_(to) {}

  Tensor Run() {
    while (OnSomeDim(&Planner::Cut) || OnSomeDim(&Planner::Scatter) || SumUp() || OnSomeDim(&Planner::Exchange) ||
           OnSomeDim(&Planner::GatherUnwanted) || OnSomeDim(&Planner::GatherInnermost)) {
    }
    MeshAxes masked = to_.partial;  // One device keeps the value, and the others add zeros.
    std::erase_if(masked, [&](const std::string& axis) { return Has(now_.partial, axis); });
    return masked.empty() ? x_ : Select(Equal(place_.Index(masked), 0), x_, 0);
  }

 private:
  bool OnSomeDim(bool (Planner::*move)(int)) {
    for (int d = 0; d < x_.rank(); ++d) {
      if ((this->*move)(d)) return true;
    }
    return false;
  }

  // The axes that the dimension needs next, for as long as they pass the test.
  template <class Test>
  MeshAxes Next(int d, const Test& test) const {
    if (!now_.dims[d].LeadsTo(to_.dims[d])) return {};
    const MeshAxes& goal = to_.dims[d].axes;
    const auto first = goal.begin() + std::ssize(now_.dims[d].axes);
    return {first, std::find_if_not(first, goal.end(), test)};
  }

  // The axes that it has to shed.
  MeshAxes Excess(int d) const {
    const auto& [axes, cycles] = now_.dims[d];
    if (cycles != to_.dims[d].cycles) return axes;
    return {std::ranges::mismatch(axes, to_.dims[d].axes).in1, axes.end()};
  }

  // Applies `op` to the blocks of the dimension that gains `axes` and of the one that sheds them (-1 for none).
  template <class Op>
  bool Move(const MeshAxes& axes, int gains, int sheds, const Op& op) {
    if (axes.empty()) return false;
    if (gains >= 0) now_.dims[gains].cycles = to_.dims[gains].cycles;
    Shape unfolded;
    int gaining_block = -1;
    int shedding_block = -1;
    for (int d = 0; d < x_.rank(); ++d) {
      const int64_t cycles = d == gains || d == sheds ? now_.dims[d].cycles : 1;
      if (cycles > 1) unfolded.push_back(cycles);
      if (d == gains) gaining_block = static_cast<int>(unfolded.size());
      if (d == sheds) shedding_block = static_cast<int>(unfolded.size());
      unfolded.push_back(x_.size(d) / cycles);
    }
    Shape shape = x_.shape();
    if (gains >= 0) {
      shape[gains] /= place_.Size(axes);
      std::ranges::copy(axes, std::back_inserter(now_.dims[gains].axes));
    }
    if (sheds >= 0) {
      shape[sheds] *= place_.Size(axes);
      now_.dims[sheds].axes.resize(now_.dims[sheds].axes.size() - axes.size());
      if (now_.dims[sheds].axes.empty()) now_.dims[sheds] = {};
    }
    std::erase_if(now_.partial, [&](const std::string& axis) { return Has(axes, axis); });
    x_ = Reshape(op(Reshape(x_, unfolded), gaining_block, shedding_block), shape);
    return true;
  }

  bool Cut(int d) {
    const MeshAxes axes =
        Next(d, [&](const std::string& axis) { return !now_.Cuts(axis) && !Has(now_.partial, axis); });
    return Move(axes, d, -1, [&](const Tensor& x, int block, int) {
      const int64_t size = x.size(block) / place_.Size(axes);
      return DynamicSlice(x, place_.Index(axes) * static_cast<double>(size), size, block);
    });
  }

  bool Scatter(int d) {
    const MeshAxes axes = Next(d, [&](const std::string& axis) { return Has(now_.partial, axis); });
    return Move(axes, d, -1,
                [&](const Tensor& x, int block, int) { return ReduceScatter(x, place_.GroupOf(axes), block); });
  }

  bool SumUp() {
    MeshAxes axes = now_.partial;
    std::erase_if(axes, [&](const std::string& axis) { return to_.Cuts(axis) || Has(to_.partial, axis); });
    return Move(axes, -1, -1, [&](const Tensor& x, int, int) { return AllReduce(x, place_.GroupOf(axes)); });
  }

  bool Exchange(int d) {
    for (int other = 0; other < x_.rank(); ++other) {
      const MeshAxes excess = Excess(other);
      MeshAxes axes = Next(d, [&](const std::string& axis) { return Has(excess, axis); });
      while (!std::equal(axes.rbegin(), axes.rend(), excess.rbegin())) axes.pop_back();
      const auto op = [&](const Tensor& x, int split, int join) {
        return AllToAll(x, place_.GroupOf(axes), split, join);
      };
      if (Move(axes, d, other, op)) return true;
    }
    return false;
  }

  bool Gather(const MeshAxes& axes, int d) {
    return Move(axes, -1, d,
                [&](const Tensor& x, int, int block) { return AllGather(x, place_.GroupOf(axes), block); });
  }

  bool GatherUnwanted(int d) {
    const MeshAxes excess = Excess(d);
    const auto wanted = std::find_if(excess.rbegin(), excess.rend(), [&](const auto& axis) { return to_.Cuts(axis); });
    return Gather({wanted.base(), excess.end()}, d);
  }

  bool GatherInnermost(int d) {
    const MeshAxes excess = Excess(d);
    return !excess.empty() && Gather({excess.back()}, d);
  }

  const Seat& place_;
  Tensor x_;
  Sharding now_;
  const Sharding& to_;
};

}  // namespace

Group Seat::GroupOf(const MeshAxes& axes) const {
  Require<UsageError>(!Has(axes, kMicrobatchAxis),
                      "in a pipeline, logical_axis_rules must cut activation_batch alike all through a layer");
  return strategy.mesh.GroupOf(axes);
}

Tensor Seat::Index(const MeshAxes& axes) const {
  if (!Has(axes, kMicrobatchAxis)) return IndexIn(GroupOf(axes));
  Tensor index = Index({});
  for (const std::string& axis : axes) {
    index = index * strategy.mesh.Size(axis) + (axis == kMicrobatchAxis ? microbatch : Index({axis}));
  }
  return index;
}

Tensor Reshard(const Seat& place, Shard shard, const Sharding& to) {
  return Planner(place, std::move(shard), to).Run();
}

}  // namespace weft
