#pragma once

#include <functional>

#include "weft/graph/scan.h"
#include "weft/nn/side_outputs.h"
#include "weft/nn/weights.h"

namespace weft {

struct Dim {
  std::string_view axis;
  int64_t size;
};

// A tensor that outlives a run of the graph, such as a KV cache. It starts as zeros.
struct State {
  Tensor parameter;
  Tensor next;
};

// What a model declares while it is traced.
struct Variables {
  DType weight_dtype = kF32;
  Weights weights;
  std::vector<State> states;

  bool gathers = false;  // Side outputs, which are otherwise dropped.
  std::vector<SideLoss> losses;
  std::vector<Statistic> statistics;

  bool measures_layers = false;  // Each layer's output is among those statistics.
  int64_t measured_layers = 0;

  // Hands `transform` all that the model computes: `results`, then the next states and the side outputs. Those two are
  // replaced by what it returns for them, and the new results are returned.
  Tensors Transform(Tensors results, const std::function<Tensors(const Tensors&)>& transform);
};

// A place in a model's tree of names. Asking it for a weight declares the weight, so a model has no list of them.
class Scope {
 public:
  explicit Scope(Variables& variables) : variables_(&variables) {}

  Scope operator/(std::string_view name) const;

  // In the dtype that weights are kept in.
  Tensor Weight(std::string_view name, const std::vector<Dim>& dims, Initializer initializer) const;

  // A weight that is not learned.
  Tensor Buffer(std::string_view name, const std::vector<Dim>& dims,
                Initializer initializer = Initializer::Constant(0)) const;

  // What a weight that is declared here under that name is called.
  std::string PathOf(std::string_view name) const { return (*this / name).path_; }

  void AddLoss(SideLoss loss) const;
  void Observe(Statistic statistic) const;

  // Marks x as the output of the model's next layer, and returns it. Repeat does so itself for a `layer` that does not.
  Tensor EndLayer(const Tensor& x) const;

  // Declares state, and returns the next value that `update` makes of it. Repeated layers hand one on to each other.
  Tensor Update(const Type& type, const std::function<Tensor(const Tensor&)>& update) const;

  // How often this place is repeated, and which of those it is: an int32 scalar.
  int64_t repeats() const;
  Tensor Repetition() const;

  // A random key of this place's own, and of each repeated layer's, from an int32 key.
  Tensor Fork(const Tensor& key) const;

  // Applies `layer` to x `count` times. It is traced once, and the weights that it declares are stacked.
  Tensor Repeat(int64_t count, const Remat& remat, const Tensor& x,
                const std::function<Tensor(const Scope&, const Tensor&)>& layer) const;

  // The same for layers that hand on more than x. `layer` takes the carries and then its slice of each stack, and
  // returns the next carries and then what is to be stacked. In `reverse`, the last of the layers runs first.
  Tensors Repeat(int64_t count, const Remat& remat, bool reverse, const Tensors& carries, const Tensors& stacks,
                 const std::function<Tensors(const Scope&, const Tensors&)>& layer) const;

 private:
  struct Stack;

  Tensor Declare(std::string_view name, const std::vector<Dim>& dims, Initializer initializer, bool learned) const;

  Variables* variables_;
  std::string path_;
  Stack* stack_ = nullptr;
};

}  // namespace weft
