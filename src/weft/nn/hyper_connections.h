#pragma once

#include "weft/nn/scope.h"

// Manifold-constrained hyper-connections (arXiv:2512.24880). The residual is several streams, [batch, length, streams,
// width]. A branch reads a blend of them and adds to each, while a doubly stochastic matrix mixes them.
namespace weft {

struct HyperConnectionOptions {
  int64_t streams = 1;
  int64_t sinkhorn_iterations = 20;
  bool lite = false;  // The matrix is a blend of all permutations.
  double norm_epsilon = 1e-5;
  bool learned_norm = true;  // MaxText's norm of the streams has a scale, and that of transformers has none.
};

// Copies of x [batch, length, width], and their sum. One stream is x itself, without that axis.
Tensor ExpandStreams(const Tensor& x, int64_t streams);
Tensor SumStreams(const Tensor& x);

// DeepSeek V4's learned blend, in place of the sum.
Tensor BlendStreams(const Scope& scope, const Tensor& x, double norm_epsilon);

// What x + branch(x) becomes. With one stream it is just that, and declares no weight.
Tensor HyperConnect(const Scope& scope, const Tensor& x, const HyperConnectionOptions& options,
                    const std::function<Tensor(const Tensor&)>& branch);

// For a token, as MaxText counts a forward pass of one connection.
double HyperConnectionFlops(const HyperConnectionOptions& options, int64_t width);

}  // namespace weft
