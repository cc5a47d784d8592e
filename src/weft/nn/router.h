#pragma once

#include "weft/nn/pass.h"

// Which experts each token goes to.
namespace weft {

struct RouterOptions {
  enum class Score : uint8_t { kSoftmax, kSigmoid, kSqrtSoftplus };
  enum class Bias : uint8_t {
    kNone,
    kOfLogits,  // Learned, as any projection's.
    kOfChoice,  // It counts in choosing experts and not in weighing them, and has no gradient.
  };

  int64_t experts = 1;
  int64_t active = 1;  // For each token.
  Score score = Score::kSoftmax;
  bool normalize = true;  // A token's weights sum to 1. With kSoftmax that is a softmax over the chosen logits.
  double scale = 1;       // On the weights, after that.
  bool float32 = false;   // The logits' product, whatever x is.

  Bias bias = Bias::kNone;
  double bias_rate = 0;  // What each step moves kOfChoice by, towards an even load.

  // Above 1, experts lie in groups, and only those of a token's best groups compete. A group scores the sum of its best
  // `group_best` experts.
  int64_t groups = 1;
  int64_t active_groups = 1;
  int64_t group_best = 2;

  double capacity_factor = 0;  // Above 0, an expert takes at most this times its even share of a row.
  double balance_weight = 0;   // On the balance loss.
  bool megatron_loss = false;  // That loss as DeepSeek V3 has it: on normalized scores, without bias or groups.

  bool random = false;      // The logits only weigh experts that are drawn by lot.
  double initial_gain = 1;  // On the first values of its kernel, and of the experts'.
};

// Each is [batch, length, active].
struct Routing {
  Tensor experts;  // int32, and -1 where a token is dropped.
  Tensor weights;  // float32
};

// From x [batch, length, width], with the weights in `scope` / "gate". It gives the step the balance loss, the experts'
// load and the bias's update. With `chosen`, the router only weighs those experts.
Routing Route(const Scope& scope, const Pass& pass, const Tensor& x, const RouterOptions& options,
              const Tensor& chosen = {});

}  // namespace weft
