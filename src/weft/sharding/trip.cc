// An all-to-all has a fixed size, and one expert may be chosen by all. So rows travel in rounds, for as long as any are
// left: nothing is dropped, and no buffer is sized for the worst case.

#include "weft/sharding/trip.h"

#include <algorithm>
#include <cmath>

#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/ranking.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/routed.h"
#include "weft/graph/ops/source.h"
#include "weft/graph/scan.h"
#include "weft/sharding/dispatch.h"

namespace weft::sharding {
namespace {

// Which of this device's choices go to each member of the group, and when.
struct Timetable {
  Timetable(const RemoteOp& op, const Tensor& experts) : group(op.group), k(experts.size(2)) {
    const int64_t choices = experts.count();
    const auto own = static_cast<double>(op.own);
    seats = std::min(static_cast<double>(choices), std::ceil(kRoundRoom * static_cast<double>(choices) / group.size()));

    // A dropped choice goes along, as the ops between the products need not give it zeros.
    const Tensor ids = Reshape(experts, {choices});
    const Tensor kept = Less(-1, ids) * Less(ids, own * group.size());
    hosts = Select(kept, ids / own, Remainder(Iota({choices}, 0), group.size()));
    experts_there = Select(kept, ids - hosts * own, -1);
    queues = GroupBy(hosts, group.size());
    turns = PlacesOf(queues.order) - TakeAlong(queues.starts, hosts);
    const Tensor needed = (MaxOver(queues.counts, 0) + (seats - 1)) / seats;
    rounds = Reshape(Cast(AllMax(Cast(needed, kF32), group), kI32), {});
  }

  const Group& group;
  int64_t k;
  double seats;                        // From one device to another, in a round.
  Tensor hosts, experts_there, turns;  // For each choice. Its turn is its place in the queue for its host.
  Grouping queues;
  Tensor rounds;
};

// At the experts, rows are [1, seats of all, 1, features].
class Round {
 public:
  Round(const Timetable& table, const Tensor& number) : table_(table), number_(number) {
    const Shape seats{table.group.size(), static_cast<int64_t>(table.seats)};
    const Tensor turns = number * table.seats + Iota(seats, 1);
    const auto flat = [&](const Tensor& x) { return Reshape(x, {Count(seats)}); };
    const Tensor taken = flat(Less(turns, ExpandDims(table.queues.counts, 1)));
    leaving_ = TakeAlong(table.queues.order, flat(ExpandDims(table.queues.starts, 1) + turns));
    experts_ = Reshape(Exchange(Select(taken, TakeAlong(table.experts_there, leaving_), -1)), {1, Count(seats), 1});
  }

  // Traces a member's node, after those that it reads.
  void Run(const Tensor& first, const TensorMap& known) {
    const Node& node = first.node();
    const auto rows = [&](const Tensor& x) { return computed_.contains(x) ? computed_.at(x) : Send(known.at(x)); };
    Tensors outputs;
    if (const auto* remote = node.As<RemoteOp>()) {
      const bool outer = !IsRows(first);
      Tensors inputs{rows(node.inputs[0])};
      for (size_t i = 1; i + 1 < node.inputs.size(); ++i)
        inputs.push_back(outer ? rows(node.inputs[i]) : known.at(node.inputs[i]));
      inputs.push_back(experts_);
      outputs = Apply(remote->routed, inputs, node.layer);
    } else if (node.As<BroadcastOp>() != nullptr) {
      outputs = {Broadcast(rows(node.inputs[0]), ShapeOf(first))};
    } else {
      Tensors inputs;
      for (const Tensor& input : node.inputs) inputs.push_back(rows(input));
      outputs = Rebuild(node, inputs);
    }
    for (int i = 0; i < std::ssize(outputs); ++i) computed_[first.Sibling(i)] = outputs[i];
  }

  // A result after this round. Rows come back, and a gradient of matrices is summed where it is.
  Tensor Collect(const Tensor& result, const Tensor& so_far) const {
    const Tensor& own = computed_.at(result);
    if (!IsRows(result)) return so_far + own;
    const Tensor seat = table_.hosts * table_.seats + Remainder(table_.turns, table_.seats);
    const Tensor returned = Take(Exchange(Reshape(own, {own.size(1), own.size(3)})), seat);
    const Tensor due = Equal(table_.turns / table_.seats, number_);
    return Select(Reshape(due, {result.size(0), result.size(1), table_.k, 1}), Reshape(returned, result.shape()),
                  so_far);
  }

 private:
  static bool IsRows(const Tensor& x) { return x.rank() == 4; }
  Shape ShapeOf(const Tensor& rows) const { return {1, leaving_.count(), 1, rows.size(3)}; }
  Tensor Exchange(const Tensor& x) const { return AllToAll(x, table_.group, 0, 0); }

  // What is a repetition is repeated after it has arrived.
  Tensor Send(const Tensor& x) {
    Tensor& sent = sent_[x];
    if (sent) return sent;
    const Node& node = x.node();
    if (const auto* full = node.As<FullOp>()) return sent = Full({x.dtype(), ShapeOf(x)}, full->value);
    if (node.As<BroadcastOp>() != nullptr && node.inputs[0].size(0) == x.size(0) &&
        node.inputs[0].size(1) == x.size(1)) {
      return sent = Broadcast(Send(node.inputs[0]), ShapeOf(x));
    }
    const Tensor ids = x.size(2) == table_.k ? leaving_ : leaving_ / static_cast<double>(table_.k);
    return sent = Reshape(Exchange(Take(Reshape(x, {x.count() / x.size(3), x.size(3)}), ids)), ShapeOf(x));
  }

  const Timetable& table_;
  Tensor number_;
  Tensor leaving_;  // The choice in each seat.
  Tensor experts_;  // Of the rows that arrive. An empty seat is dropped.
  TensorMap sent_, computed_;
};

}  // namespace

Tensors Travel(const Trip& trip, const TensorMap& known) {
  const Node& leader = trip.members[0].node();
  const Timetable table(*leader.As<RemoteOp>(), known.at(leader.inputs.back()));
  ScanBuilder scan(table.group.size());
  Tensors next{scan.EndAfter(table.rounds)};
  const Tensor number = scan.Carry(Full({kI32}, 0));
  next.push_back(number + 1);
  Round round(table, number);
  for (const Tensor& member : trip.members) round.Run(member, known);
  for (const Tensor& result : trip.results) next.push_back(round.Collect(result, scan.Carry(Full(result.type(), 0))));
  const Tensors last = scan.Finish(next);
  return {last.begin() + 2, last.end()};
}

}  // namespace weft::sharding
