#pragma once

#include "weft/models/encoders/encoder.h"
#include "weft/nn/layers.h"

// What the encoders share. Tensors are [batch, pieces, ...].
namespace weft {

// int32 [batch, pieces]
Tensor Field(const EncoderInput& input, place::Field field);

// For each piece, the first of its group.
Tensor GroupStarts(const EncoderInput& input);

// The pass in which each piece sees `count` from `first` on, in both directions.
Pass Seeing(const Pass& pass, const Tensor& first, const Tensor& count);

// The one in which each patch sees its group, and padding sees nothing.
Pass OverPatches(const Pass& pass, const EncoderInput& input);

// Half of a head's pairs turn with one coordinate, and half with the other.
Rotation AxialRotation(const Config& config, const Tensor& one, const Tensor& other);

// float32 [..., size]: the sines, and then the cosines, of each position at timescales from 1 to `longest`.
Tensor Waves(const Tensor& positions, int64_t size, double longest);

Tensor Linear(const Scope& scope, const Tensor& x, int64_t outputs, bool bias);

// A Linear whose inputs are a window of that shape, which its kernel keeps.
Tensor Convolution(const Scope& scope, const Tensor& windows, const Shape& window, int64_t outputs);

// Rows of a learned table, in that dtype.
Tensor Embed(const Scope& scope, int64_t rows, int64_t width, const Tensor& ids, DType dtype);

// [batch, tokens, patches of one, width]
Tensor ByToken(const Tensor& x, int64_t merge);

// [batch, tokens, patches of one * width]
Tensor Merged(const Tensor& x, int64_t merge);

// The layer of the Vision Transformer (arXiv:2010.11929), with its biases.
struct EncoderLayer {
  int64_t heads, hidden;
  std::string activation;
  double epsilon;

  NormOptions norm() const { return {.epsilon = epsilon, .centered = true}; }
  Tensor Apply(const Scope& tower, const EncoderStack& stack, const Pass& pass, const Tensor& x) const;
};

// Its modules, by transformers' names for them: a norm, the four of attention, a norm and the two of the MLP.
Links EncoderLayerModules(const std::array<std::string_view, 8>& theirs);

// The fields of a tower's config that most families spell alike, and then its own.
Links TowerFields(const Links& own);

}  // namespace weft
