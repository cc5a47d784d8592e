#pragma once

#include "weft/nn/engram.h"

// Engram's addresses, which are those of DeepSeek's code and of MaxText. The hash of an n-gram is the exclusive or of
// each token's class times a 64-bit factor for its place, and each table takes that modulo its rows.
namespace weft {

// The rows of each of a layer's tables: primes, of which no two in the model are equal.
std::vector<int64_t> EngramRows(const EngramOptions& options, int64_t layer);

// int32 [batch, length, tables]: the row that each token reads, when a layer's tables follow each other in one matrix.
// The products are kept with the weights, as they depend on the tokenizer with which the model was made.
Tensor EngramAddresses(const Scope& scope, const Pass& pass, int64_t layer, const EngramOptions& options);

}  // namespace weft
