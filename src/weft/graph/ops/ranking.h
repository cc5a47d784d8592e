#pragma once

#include "weft/graph/op.h"

// Choosing among the elements of the last axis. As in Take, an index out of range is clamped.
namespace weft {

struct TopIndicesOp final : Op {
  explicit TopIndicesOp(int64_t count) : count(count) {}
  std::string_view Name() const override { return "top_indices"; }
  Types Infer(const Tensors& inputs) const override;
  int64_t count;
};

struct TakeAlongOp final : Op {
  std::string_view Name() const override { return "take_along"; }
  Types Infer(const Tensors& inputs) const override;
  Tensors Define(const Tensors& inputs) const override;
  Tensors Vjp(const Backward& b) const override;
};

struct ScatterAlongOp final : Op {
  explicit ScatterAlongOp(int64_t size) : size(size) {}
  std::string_view Name() const override { return "scatter_along"; }
  Types Infer(const Tensors& inputs) const override;
  Tensors Define(const Tensors& inputs) const override;
  Tensors Vjp(const Backward& b) const override;
  int64_t size;
};

struct Top {
  Tensor values, indices;
};

// The k largest, from the largest down. Ties go to the lower index, and a NaN is above every number.
Top TopK(const Tensor& x, int64_t k);

// x[..., indices[..., j]] for each j.
Tensor TakeAlong(const Tensor& x, const Tensor& indices);

// Zeros [..., size], with each of the floating-point `values` added at its index.
Tensor ScatterAlong(const Tensor& values, const Tensor& indices, int64_t size);

// int32 [ids..., size]: a one at each id, and none for an id out of range.
Tensor OneHot(const Tensor& ids, int64_t size);

}  // namespace weft
