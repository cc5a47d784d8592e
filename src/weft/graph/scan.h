#pragma once

#include <set>

#include "weft/graph/op.h"

namespace weft {

// What a scan's body keeps for the backward pass, besides its carry. The rest is computed again.
struct Remat {
  bool keep_all = false;
  std::set<std::string, std::less<>> keep;     // Names given by Tensor::Named.
  std::set<std::string, std::less<>> offload;  // Those of them that wait in the host's memory, and kCarry.
  static constexpr std::string_view kCarry = "decoder_layer_input";
};

// A loop over axis 0 of stacked tensors.
// Inputs: the carries, the stacks, then what the body captures. Outputs: the last carries, then stacked results.
struct ScanOp final : Op {
  std::string_view Name() const override { return "scan"; }
  Types Infer(const Tensors& inputs) const override;
  Linearized Linearize(const Tensors& inputs, const std::vector<bool>& active) const override;

  // Applies this scan with a transformed body.
  Tensors WithBody(Function transformed, const Tensors& inputs) const;

  std::string name;  // What a trace calls its steps, if it shows them.
  Function body;
  int64_t length = 0;
  bool reverse = false;
  bool ends_early = false;  // The first carry is a count of steps, after which a back end may stop.
  Remat remat;
  int carries = 0;
  int stacks = 0;
  std::vector<int> offloaded;  // Stacked outputs that a back end may keep in the host's memory.
};

// Traces a scan: make one, take carries and slices from it, compute with them, and hand the results to Finish.
// The body may also use any tensor traced before the builder was made, and any parameter.
class ScanBuilder {
 public:
  explicit ScanBuilder(int64_t length, Remat remat = {}, bool reverse = false, std::string name = {});

  Tensor Carry(const Tensor& initial);
  Tensor Slice(const Tensor& stack);

  // A promise that only the first `steps` (an int32 scalar) change the carries. It takes the first carry, which the
  // body hands on as it is. Such a scan stacks no results and has no gradient.
  Tensor EndAfter(const Tensor& steps);

  // Returns the last value of each carry, then each of `results` stacked.
  Tensors Finish(const Tensors& next_carries, const Tensors& results = {}) const;

 private:
  ScanOp op_;
  int64_t first_id_;
  Tensors carries_, initials_, slices_, stacks_;
};

inline constexpr std::string_view kLayersAxis = "layers";

// The type of `length` such values on a new axis 0, and the reverse.
Type Stacked(Type type, int64_t length);
Type Unstacked(Type type);

}  // namespace weft
