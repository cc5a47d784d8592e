#include "weft/train/features.h"

#include "weft/graph/ops/layout.h"
#include "weft/graph/rewrite.h"

namespace weft {
namespace {

bool IsFeature(const Node& node) {
  const auto* note = node.As<AnnotateOp>();
  return note != nullptr && note->name == "out_proj";
}

}  // namespace

Forward WithFeatures(Variables& variables, const Head& head) {
  Forward forward{head};
  const auto rule = [&](const Node& node, const Tensors& inputs) {
    const auto* scan = node.As<ScanOp>();
    if (scan == nullptr) {
      const Tensors outputs = Rebuild(node, inputs);
      if (IsFeature(node)) forward.features.push_back(outputs[0]);
      return outputs;
    }
    Function body = scan->body;
    for (const Tensor& value : SortNodes(scan->body.results)) {
      if (IsFeature(value.node())) body.results.push_back(value);
    }
    Tensors outputs = scan->WithBody(body, inputs);
    for (int64_t step = 0; step < scan->length; ++step) {
      const int64_t at = scan->reverse ? scan->length - 1 - step : step;
      for (const Tensor& stack : std::span(outputs).subspan(node.types.size())) {
        forward.features.push_back(Squeeze(Slice(stack, 0, at, at + 1), 0));
      }
    }
    outputs.resize(node.types.size());
    return outputs;
  };
  forward.head.hidden =
      variables.Transform({head.hidden}, [&](const Tensors& roots) { return Rewrite(roots, {}, rule); })[0];
  return forward;
}

}  // namespace weft
