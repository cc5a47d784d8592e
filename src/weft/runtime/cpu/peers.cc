#include "weft/runtime/cpu/peers.h"

#include "weft/cluster/cluster.h"

namespace weft::cpu {
namespace {

// Which rows of an exchange go where, by the members' indices.
struct Routes {
  explicit Routes(const Node& start)
      : op(*start.As<StartOp>()),
        members(op.collective.group.size()),
        scatters(start.inputs[0].size(0) > 1),
        bytes(start.inputs[0].size(1) * SizeOf(start.inputs[0].dtype())) {}

  bool Connects(int from, int to) const { return !op.shifts() || (from + op.collective.distance) % members == to; }
  std::span<const std::byte> RowTo(int to, const std::byte* sent) const {
    return {sent + (scatters ? to : 0) * bytes, bytes};
  }
  std::span<std::byte> RowFrom(int from, std::byte* received) const {
    return {received + (op.shifts() ? 0 : from) * bytes, bytes};
  }

  const StartOp& op;
  int members;
  bool scatters;
  size_t bytes;
};

}  // namespace

void Switchboard::Close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  for (auto& [key, meeting] : meetings_) meeting.changed.notify_all();
}

Peers::Exchange& Peers::Find(const Node& start) {
  if (const auto known = exchanges_.find(&start); known != exchanges_.end()) return known->second;
  const Group& group = start.As<StartOp>()->collective.group;
  const int count = board_.devices_ * cluster::Size();
  Exchange exchange;
  std::vector<Switchboard::Meeting::Seat> seats;
  for (int member = 0; member < group.size(); ++member) {
    const int device = group.Member(device_, member);
    Require(device < count, "{} over {} needs device {}, but there are {}", start.op->Name(), group.Name(), device,
            count);
    if (device == device_) exchange.seat = static_cast<int>(seats.size());
    if (device / board_.devices_ == cluster::Rank()) seats.push_back({member});
  }
  const std::scoped_lock lock(board_.mutex_);
  exchange.meeting = &board_.meetings_[{&start, group.Member(device_, 0)}];
  if (exchange.meeting->seats.empty()) exchange.meeting->seats = std::move(seats);
  return exchanges_[&start] = std::move(exchange);
}

void Peers::Start(const Node& start, const std::byte* sent, std::byte* received) {
  const Routes routes(start);
  const Group& group = routes.op.collective.group;
  const int me = group.IndexOf(device_);
  const int local = board_.devices_;
  Exchange& exchange = Find(start);

  // All devices start their exchanges in one order, so a tag for each pair is enough. Each begins with its neighbour.
  for (int step = 1; step < routes.members; ++step) {
    const int member = (me + step) % routes.members;
    const int device = group.Member(device_, member);
    const int rank = device / local;
    if (rank == cluster::Rank()) continue;
    const auto tag = [&](int from, int to) { return 2 + from % local * local + to % local; };
    if (routes.Connects(me, member)) {
      cluster::TheMpi().Send(rank, tag(device_, device), routes.RowTo(member, sent), exchange.requests);
    }
    if (routes.Connects(member, me)) {
      cluster::TheMpi().Receive(rank, tag(device, device_), routes.RowFrom(member, received), exchange.requests);
    }
  }

  Switchboard::Meeting& meeting = *exchange.meeting;
  const std::scoped_lock lock(board_.mutex_);
  meeting.seats[exchange.seat] = {me, sent, received};
  exchange.goal += std::ssize(meeting.seats);
  if (++meeting.started == exchange.goal) meeting.changed.notify_all();
}

// Whoever comes first copies for the others too, so a device waits only for the others to start.
void Peers::Wait(const Node& start, ThreadPool& pool) {
  const Routes routes(start);
  Exchange& exchange = Find(start);
  Switchboard::Meeting& meeting = *exchange.meeting;
  std::unique_lock lock(board_.mutex_);
  const auto await = [&](const int64_t& count) {
    meeting.changed.wait(lock, [&] { return count >= exchange.goal || board_.closed_; });
    Require(!board_.closed_, "another device has failed");
  };
  await(meeting.started);
  while (meeting.claimed < exchange.goal) {
    const auto& to = meeting.seats[meeting.claimed++ % std::ssize(meeting.seats)];
    lock.unlock();
    for (const auto& from : meeting.seats) {
      if (!routes.Connects(from.member, to.member)) continue;
      Copy(routes.RowFrom(from.member, to.received).data(), routes.RowTo(to.member, from.sent).data(), routes.bytes,
           pool);
    }
    lock.lock();
    if (++meeting.filled == exchange.goal) meeting.changed.notify_all();
  }
  await(meeting.filled);
  lock.unlock();
  if (!exchange.requests.empty()) cluster::TheMpi().Wait(exchange.requests);
}

}  // namespace weft::cpu
