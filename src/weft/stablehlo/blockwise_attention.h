#pragma once

#include "weft/graph/ops/paged_attention.h"

// Attention that holds the scores of at most `block` queries and `block` keys at a time (arXiv:2205.14135).
// A block of queries visits only the blocks of keys that its ranges reach, so every kind of mask saves work.
namespace weft::stablehlo {

// The inputs and outputs are those of AttentionOp, and of its GradientOp.
Tensors BlockwiseAttention(const AttentionOptions& options, const Tensors& inputs, int64_t block);
Tensors BlockwiseAttentionGradient(const AttentionOptions& options, const Tensors& inputs, int64_t block);

// A loop in which each token gathers a few more of its pages, for as long as any has pages left.
Tensors BlockwisePagedAttention(const PagedAttentionOp& op, const Tensors& inputs);
Tensor BlockwisePagedScores(const PagedScoresOp& op, const Tensors& inputs);

}  // namespace weft::stablehlo
