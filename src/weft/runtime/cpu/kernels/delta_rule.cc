// The gated delta rule and its gradient, a chunk of one head at a time, on matrices that stay in cache. With S the
// state before a chunk, and `left` and D what remains of it and of each update at each token:
//
//   E = V - left K S     U = (1 + rate K K' D)^-1 rate E     O = left Q S + (Q K' D) U     S = left S + (D K)' U
//
// where D multiplies element by element, and the last line takes `left` and D at the chunk's last token.

#include "weft/graph/ops/delta_rule.h"

#include <algorithm>
#include <cmath>

#include "weft/runtime/cpu/kernels/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "weft/runtime/cpu/kernels/delta_rule.cc"
#include <hwy/foreach_target.h>

#include "weft/runtime/cpu/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace weft::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kChunk = 32;
constexpr int64_t kLast = kChunk - 1;

// Both sides are whole vectors long.
struct Block {
  float* operator[](int64_t row) const { return data + row * columns; }
  int64_t count() const { return rows * columns; }

  float* data;
  int64_t rows, columns;
};

// Hands out blocks of a workspace, or without one only measures them.
struct Room {
  Block Take(int64_t rows, int64_t columns) {
    used += rows * columns;
    return {start == nullptr ? nullptr : start + used - rows * columns, rows, columns};
  }

  float* start = nullptr;
  int64_t used = 0;
};

enum class Left : uint8_t { kPlain, kTransposed };
enum class Result : uint8_t { kSet, kAdd };
using enum Left;
using enum Result;

void Multiply(Block c, Result result, Block a, Left left, Block b) {
  MultiplyTiles({c.rows, c.columns, b.rows, a.data, left == kPlain ? a.columns : 1, left == kPlain ? 1 : a.columns,
                 b.data, b.columns, result == kAdd ? c.data : nullptr, c.columns, c.data, c.columns});
}

void Transpose(Block to, Block from) {
  for (int64_t row = 0; row < from.rows; row += kLanes) {
    for (int64_t column = 0; column < from.columns; column += kLanes) {
      V block[kLanes];
      for (int64_t i = 0; i < kLanes; ++i) block[i] = Read(from[row + i] + column);
      TransposeBlock(block);
      for (int64_t i = 0; i < kLanes; ++i) Write(block[i], to[column + i] + row);
    }
  }
}

void Scale(float* to, Result result, float gain, float* from, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    Write(hn::MulAdd(Splat(gain), Read(from + i), result == kAdd ? Read(to + i) : hn::Zero(kFloat)), to + i);
  }
}

void ScaleRows(Block to, Result result, const float* gains, Block from, float sign = 1) {
  for (int64_t row = 0; row < to.rows; ++row) Scale(to[row], result, sign * gains[row], from[row], to.columns);
}

void MultiplyElements(Block to, Block a, Block b) {
  for (int64_t i = 0; i < to.count(); i += kLanes) Write(Read(a.data + i) * Read(b.data + i), to.data + i);
}

float Dot(float* a, float* b, int64_t count) {
  V sum = hn::Zero(kFloat);
  for (int64_t i = 0; i < count; i += kLanes) sum = hn::MulAdd(Read(a + i), Read(b + i), sum);
  return SumLanes(sum);
}

// One head of one row of a tensor [batch, length, heads] or [batch, length, heads, size].
class Lane {
 public:
  Lane(std::byte* data, const Type& type, int64_t row, int64_t head)
      : length_(type.shape[1]),
        size_(type.rank() == 4 ? type.shape[3] : 1),
        stride_(type.shape[2] * size_),
        first_(Elements(data, type.dtype) + (row * length_ * stride_ + head * size_)) {}

  // What lies past the row's end or the head's is zeros.
  void Load(int64_t chunk, Block to) const {
    std::fill_n(to.data, to.count(), 0);
    for (int64_t i = 0; i < Tokens(chunk); ++i) CopyElements(to[i], At(chunk, i), size_);
  }

  void Store(int64_t chunk, Block from) const {
    for (int64_t i = 0; i < Tokens(chunk); ++i) CopyElements(At(chunk, i), from[i], size_);
  }

 private:
  int64_t Tokens(int64_t chunk) const { return std::min(kChunk, length_ - chunk * kChunk); }
  Elements At(int64_t chunk, int64_t i) const { return first_ + (chunk * kChunk + i) * stride_; }

  int64_t length_, size_, stride_;
  Elements first_;
};

struct Sizes {
  explicit Sizes(const Node& node)
      : batch(node.inputs[0].size(0)),
        chunks(CeilDiv(node.inputs[0].size(1), kChunk)),
        key_heads(node.inputs[0].size(2)),
        group(node.inputs[2].size(2) / key_heads),
        key(RoundUp(node.inputs[0].size(3), kLanes)),
        value(RoundUp(node.inputs[2].size(3), kLanes)) {}

  int64_t batch, chunks, key_heads, group, key, value;
};

// The operands of one value head, or their gradients.
struct Head {
  Head(std::span<std::byte* const> data, const Node& node, int64_t row, int64_t head, int64_t group)
      : q(data[0], node.inputs[0].type(), row, head / group),
        k(data[1], node.inputs[1].type(), row, head / group),
        v(data[2], node.inputs[2].type(), row, head),
        decay(data[3], node.inputs[3].type(), row, head),
        rate(data[4], node.inputs[4].type(), row, head) {}

  Lane q, k, v, decay, rate;
};

struct Chunk {
  Chunk(const Sizes& s, Room& room) {
    for (Block* block : {&q, &k, &keys_like}) *block = room.Take(kChunk, s.key);
    for (Block* block : {&error, &u, &values_like}) *block = room.Take(kChunk, s.value);
    for (Block* block : {&remains, &kk, &qk, &inverse, &square}) *block = room.Take(kChunk, kChunk);
    for (Block* block : {&left, &rate}) *block = room.Take(kChunk, 1);
    k_turned = room.Take(s.key, kChunk);
  }

  // Finds U, and all that leads to it.
  void Solve(const Head& head, int64_t index, Block state) const {
    head.k.Load(index, k);
    head.v.Load(index, error);
    head.decay.Load(index, left);
    head.rate.Load(index, rate);
    std::fill_n(remains.data, remains.count(), 0);
    for (int64_t i = 0; i < kChunk; ++i) {
      const float kept = std::exp(*left[i]);
      if (i > 0) Scale(remains[i], kSet, kept, remains[i - 1], kChunk);
      remains[i][i] = 1;
      *left[i] = i > 0 ? kept * *left[i - 1] : kept;
    }
    Transpose(k_turned, k);
    Multiply(kk, kSet, k, kPlain, k_turned);
    MultiplyElements(kk, kk, remains);
    std::fill_n(inverse.data, inverse.count(), 0);
    for (int64_t i = 0; i < kChunk; ++i) {
      for (int64_t j = 0; j < i; ++j) Scale(inverse[i], kAdd, -*rate[i] * kk[i][j], inverse[j], kChunk);
      inverse[i][i] = 1;
    }
    Multiply(values_like, kSet, k, kPlain, state);
    ScaleRows(error, kAdd, left.data, values_like, -1);
    ScaleRows(values_like, kSet, rate.data, error);
    Multiply(u, kSet, inverse, kPlain, values_like);
  }

  void Query(const Head& head, int64_t index) const {
    head.q.Load(index, q);
    Multiply(qk, kSet, q, kPlain, k_turned);
    MultiplyElements(qk, qk, remains);
  }

  void Advance(Block next, Block state) const {
    Scale(next.data, kSet, *left[kLast], state.data, state.count());
    ScaleRows(keys_like, kSet, remains[kLast], k);
    Multiply(next, kAdd, keys_like, kTransposed, u);
  }

  Block q{}, k{}, k_turned{}, left{}, rate{}, error{}, u{}, remains{}, inverse{};
  Block kk{}, qk{};                            // K K' D and Q K' D
  Block keys_like{}, values_like{}, square{};  // For any use.
};

struct Forward {
  Forward(const Sizes& s, Room& room) : c(s, room), state(room.Take(s.key, s.value)) {}

  void Run(const Head& head, const Lane& output, int64_t chunks) const {
    std::fill_n(state.data, state.count(), 0);
    for (int64_t index = 0; index < chunks; ++index) {
      c.Solve(head, index, state);
      c.Query(head, index);
      Multiply(c.values_like, kSet, c.q, kPlain, state);
      ScaleRows(c.values_like, kSet, c.left.data, c.values_like);
      Multiply(c.values_like, kAdd, c.qk, kPlain, c.u);
      output.Store(index, c.values_like);
      c.Advance(state, state);
    }
  }

  Chunk c;
  Block state;
};

// It finds each chunk's state again, and then goes back through them.
class Backward {
 public:
  Backward(const Sizes& s, Room& room) : c_(s, room), states_(room.Take(s.chunks * s.key, s.value)) {
    for (Block* block : {&dq_, &dk_}) *block = room.Take(kChunk, s.key);
    for (Block* block : {&dy_, &dr_, &dv_}) *block = room.Take(kChunk, s.value);
    for (Block* block : {&dkk_, &dqk_, &dspans_}) *block = room.Take(kChunk, kChunk);
    for (Block* block : {&dleft_, &ddecay_, &drate_}) *block = room.Take(kChunk, 1);
    dstate_ = room.Take(s.key, s.value);
    state_turned_ = room.Take(s.value, s.key);
    u_turned_ = room.Take(s.value, kChunk);
  }

  // The heads that share a key head add to its gradients in turn.
  void Run(const Head& head, const Lane& cotangent, const Head& gradients, Result shared) const {
    const int64_t chunks = states_.rows / dstate_.rows;
    std::fill_n(states_.data, dstate_.count(), 0);
    for (int64_t index = 0; index + 1 < chunks; ++index) {
      c_.Solve(head, index, State(index));
      c_.Advance(State(index + 1), State(index));
    }
    std::fill_n(dstate_.data, dstate_.count(), 0);
    for (int64_t index = chunks - 1; index >= 0; --index) {
      c_.Solve(head, index, State(index));
      c_.Query(head, index);
      cotangent.Load(index, dy_);
      for (const auto& [lane, block] : {std::pair(gradients.q, dq_), {gradients.k, dk_}}) {
        shared == kAdd ? lane.Load(index, block) : static_cast<void>(std::fill_n(block.data, block.count(), 0));
      }
      ThroughUpdates();
      ThroughStates(State(index));
      SumSpans();
      gradients.q.Store(index, dq_);
      gradients.k.Store(index, dk_);
      gradients.v.Store(index, dv_);
      gradients.decay.Store(index, ddecay_);
      gradients.rate.Store(index, drate_);
    }
  }

 private:
  Block State(int64_t index) const { return {states_[index * dstate_.rows], dstate_.rows, dstate_.columns}; }

  // What tokens of the chunk do to each other.
  void ThroughUpdates() const {
    const Block du = c_.values_like;
    Multiply(du, kSet, c_.k, kPlain, dstate_);
    ScaleRows(du, kSet, c_.remains[kLast], du);
    Multiply(du, kAdd, c_.qk, kTransposed, dy_);
    Multiply(dr_, kSet, c_.inverse, kTransposed, du);
    ScaleRows(dv_, kSet, c_.rate.data, dr_);

    Transpose(u_turned_, c_.u);
    Multiply(dqk_, kSet, dy_, kPlain, u_turned_);
    Multiply(dkk_, kSet, dr_, kPlain, u_turned_);
    for (int64_t i = 0; i < kChunk; ++i) {
      std::fill(dkk_[i] + i, dkk_[i] + kChunk, 0);
      *drate_[i] = Dot(dr_[i], c_.error[i], dr_.columns) - Dot(dkk_[i], c_.kk[i], kChunk);
    }
    ScaleRows(dkk_, kSet, c_.rate.data, dkk_, -1);
    MultiplyElements(dspans_, dkk_, c_.kk);
    MultiplyElements(c_.square, dqk_, c_.qk);
    Scale(dspans_.data, kAdd, 1, c_.square.data, dspans_.count());

    MultiplyElements(dkk_, dkk_, c_.remains);
    MultiplyElements(dqk_, dqk_, c_.remains);
    Transpose(c_.square, dkk_);
    Scale(dkk_.data, kAdd, 1, c_.square.data, dkk_.count());
    Multiply(dq_, kAdd, dqk_, kPlain, c_.k);
    Multiply(dk_, kAdd, dqk_, kTransposed, c_.q);
    Multiply(dk_, kAdd, dkk_, kPlain, c_.k);
  }

  // What they write to the next state, and read from the one before.
  void ThroughStates(Block state) const {
    const Block term = c_.keys_like;
    Transpose(state_turned_, dstate_);
    Multiply(term, kSet, c_.u, kPlain, state_turned_);
    ScaleRows(dk_, kAdd, c_.remains[kLast], term);
    for (int64_t j = 0; j < kChunk; ++j)
      dspans_[kLast][j] += c_.remains[kLast][j] * Dot(term[j], c_.k[j], term.columns);

    std::fill_n(dleft_.data, kChunk, 0);
    *dleft_[kLast] = Dot(state.data, dstate_.data, state.count());
    Scale(dstate_.data, kSet, *c_.left[kLast], dstate_.data, dstate_.count());
    Transpose(state_turned_, state);
    const auto read_by = [&](Block x, Block dx, Block cotangent, float sign) HWY_ATTR {
      Multiply(term, kSet, cotangent, kPlain, state_turned_);
      ScaleRows(dx, kAdd, c_.left.data, term, sign);
      for (int64_t i = 0; i < kChunk; ++i) *dleft_[i] += sign * Dot(term[i], x[i], term.columns);
      ScaleRows(term, kSet, c_.left.data, x, sign);
      Multiply(dstate_, kAdd, term, kTransposed, cotangent);
    };
    read_by(c_.q, dq_, dy_, 1);
    read_by(c_.k, dk_, dv_, -1);
  }

  // A token's decay is part of each span that starts before it and does not end before it.
  void SumSpans() const {
    std::fill_n(ddecay_.data, kChunk, 0);
    for (int64_t end = 0; end < kChunk; ++end) {
      float sum = *dleft_[end] * *c_.left[end];
      for (int64_t i = 0; i <= end; sum += dspans_[end][i++]) *ddecay_[i] += sum;
    }
  }

  Chunk c_;
  Block states_;
  Block dq_{}, dk_{}, dv_{}, ddecay_{}, drate_{}, dy_{}, dstate_{};
  Block dr_{};  // Of rate E.
  Block dkk_{}, dqk_{}, dleft_{};
  Block dspans_{};  // Of the logarithm of D.
  Block state_turned_{}, u_turned_{};
};

template <class Pass>
int64_t FloatsFor(const Sizes& sizes) {
  Room room;
  const Pass measured(sizes, room);
  return room.used;
}

}  // namespace

Kernel DeltaRuleKernel(const Node& node, int threads) {
  const Sizes s(node);
  const int64_t floats = FloatsFor<Forward>(s);
  const int64_t heads = s.key_heads * s.group;
  const auto run = [=, &node](const Launch& l) HWY_ATTR {
    l.pool.For(s.batch * heads, [&](int64_t task, int thread) HWY_ATTR {
      Room room{Floats(l.workspace) + thread * floats};
      Forward(s, room).Run({l.in, node, task / heads, task % heads, s.group},
                           {l.out[0], node.types[0], task / heads, task % heads}, s.chunks);
    });
  };
  return {run, threads * floats * 4};
}

Kernel DeltaRuleGradientKernel(const Node& node, int threads) {
  const Sizes s(node);
  const int64_t floats = FloatsFor<Backward>(s);
  const auto run = [=, &node](const Launch& l) HWY_ATTR {
    l.pool.For(s.batch * s.key_heads, [&](int64_t task, int thread) HWY_ATTR {
      Room room{Floats(l.workspace) + thread * floats};
      const Backward backward(s, room);
      const int64_t row = task / s.key_heads;
      for (int64_t member = 0; member < s.group; ++member) {
        const int64_t head = task % s.key_heads * s.group + member;
        backward.Run({l.in, node, row, head, s.group}, {l.in[5], node.inputs[5].type(), row, head},
                     {l.out, node, row, head, s.group}, member == 0 ? kSet : kAdd);
      }
    });
  };
  return {run, threads * floats * 4};
}

}  // namespace weft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::cpu {
WEFT_DISPATCH_KERNEL(DeltaRuleKernel)
WEFT_DISPATCH_KERNEL(DeltaRuleGradientKernel)
}  // namespace weft::cpu
#endif
