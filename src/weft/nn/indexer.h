#pragma once

#include "weft/nn/pass.h"

// DeepSeek's sparse attention (arXiv:2512.02556): a small scorer rates all keys, and a token attends to its best.
namespace weft {

struct IndexerOptions {
  int64_t heads = 0;  // 0 for no indexer.
  int64_t head_size = 0;
  int64_t count = 0;  // Of the keys that it chooses.
  bool interleaved = false;
  double loss_weight = 0;
  bool warms_up = false;  // In training, attention and the loss cover all keys.
};

// How each token rates each key, float32 [batch, length, keys]: a sum of rectified scores over the heads of q, with
// weights that are made from x. `score` gives those of some heads of q, as Pass::Scores does.
Tensor RateKeys(const Scope& scope, const Tensor& x, const Tensor& q,
                const std::function<Tensor(const Tensor& q)>& score);

// Ones for the keys in each token's range, int32 [batch, length, keys].
Tensor KeysInRange(const KeyRange& range, int64_t keys);

// The same for the `count` of them that are rated best. Of equals, the earlier is chosen.
Tensor BestKeys(const Tensor& ratings, const KeyRange& range, int64_t count);

// Gives the step the divergence of the ratings' softmax from the mean of the heads' attention, over the keys that are
// `seen`. q and k are rotated, and get no gradient; k has one head, or as many as q. The mean leaves out the first
// `blind` tokens of each document, which see no key.
void TeachIndexer(const Scope& scope, const Pass& pass, const Tensor& ratings, const Tensor& seen, const Tensor& q,
                  const Tensor& k, double scale, double weight, int64_t blind = 0);

}  // namespace weft
