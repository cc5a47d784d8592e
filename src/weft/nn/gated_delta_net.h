#pragma once

#include "weft/nn/pass.h"

// Gated DeltaNet (arXiv:2412.06464): attention whose past is a state of fixed size, so its time is linear in length.
namespace weft {

struct GatedDeltaNetOptions {
  int64_t key_heads = 0, value_heads = 0;
  int64_t key_size = 0, value_size = 0;
  int64_t taps = 4;  // Of the convolution.
  bool unit_keys = true;
  bool grouped = true;  // The inputs come from two kernels, key head by key head. Else from four, part by part.
  double norm_epsilon = 1e-6;
};

Tensor GatedDeltaNet(const Scope& scope, const Pass& pass, const Tensor& x, const GatedDeltaNetOptions& options);

}  // namespace weft
