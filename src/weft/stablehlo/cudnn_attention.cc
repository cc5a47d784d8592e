// cuDNN takes packed rows as a list of sequences, whose length is fixed when it compiles, and its workspace grows with
// that length. A batch may hold any number of segments, so a loop hands them over a few at a time.
//
// The calls are private to XLA. tests/oracles/cudnn_oracle.py records JAX's, which are their only specification.

#include "weft/stablehlo/cudnn_attention.h"

#include <fmt/ranges.h>

#include <limits>

#include "weft/graph/autodiff.h"
#include "weft/graph/ops/attention.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/source.h"
#include "weft/stablehlo/instruction.h"
#include "weft/stablehlo/loop.h"

namespace weft::stablehlo {
namespace {

constexpr int64_t kSlotsPerRow = 4;

bool CanFuse(const AttentionOptions& options, const Tensor& q, const Tensor& v) {
  return options.causal && options.soft_cap == 0 && options.block == 0 && q.dtype() != kF32 && q.size(1) == v.size(1) &&
         q.size(3) == v.size(3) && q.size(1) > 1 && q.size(3) % 8 == 0 && q.size(3) <= 256 &&
         q.count() <= std::numeric_limits<int32_t>::max();
}

// Each argument lists an operand's two batch dimensions, and then the one that is summed over.
std::string Dot(std::string_view name, std::string_view left, std::string_view right) {
  return fmt::format(
      "'{}_dot_dimension_numbers': {{'lhs_batch_dimensions': ['{}', '{}'], 'lhs_contracting_dimensions': ['{}'], "
      "'rhs_batch_dimensions': ['{}', '{}'], 'rhs_contracting_dimensions': ['{}']}}, ",
      name, left[0], left[1], left[2], right[0], right[1], right[2]);
}

// XLA's GpuBackendConfig, as JSON with its quotes escaped for MLIR.
std::string BackendConfig(const AttentionOptions& options, const Tensor& q, bool backward) {
  const std::string dots = backward ? Dot("bmm1_grad_gemm1", "012", "021") + Dot("bmm1_grad_gemm2", "013", "021") +
                                          Dot("bmm2_grad_gemm1", "012", "021") + Dot("bmm2_grad_gemm2", "023", "023")
                                    : Dot("bmm1", "023", "023") + Dot("bmm2", "013", "021");
  const std::string scores = fmt::format(
      "{{'element_type': '{0}', 'dimensions': ['{1}', '{2}', '{3}', '{3}'], 'tuple_shapes': [], "
      "'is_dynamic_dimension': [false, false, false, false], 'layout': {{'minor_to_major': ['3', '2', '1', '0'], "
      "'dim_level_types': [], 'dim_unique': [], 'dim_ordered': [], 'tiles': [], 'element_size_in_bits': '0', "
      "'memory_space': '0', 'index_primitive_type': 'PRIMITIVE_TYPE_INVALID', "
      "'pointer_primitive_type': 'PRIMITIVE_TYPE_INVALID', 'dynamic_shape_metadata_prefix_bytes': '0'}}}}",
      q.dtype() == kBF16 ? "BF16" : "F16", q.size(0), q.size(2), q.size(1));
  const std::string json = fmt::format(
      "{{'operation_queue_id': '0', 'cudnn_fmha_backend_config': {{{}'intermediate_tensor_shape': {}, "
      "'fmha_scale': {}, 'mask_type': 'PADDING_CAUSAL', 'sliding_window_length': {}, 'max_seg_per_batch': {}, "
      "'dropout_rate': 0, 'seed': 42, 'is_flash_attention': true, 'is_paged_attention': false, "
      "'algorithm': {{'algo_id': '0', 'math_type': 'TENSOR_OP_MATH', 'tuning_knobs': {{'17': '1', '24': '0'}}, "
      "'is_cudnn_frontend': true, 'workspace_size': '0'}}}}}}",
      dots, scores, static_cast<double>(options.scale), options.window < q.size(1) ? options.window : 0, kSlotsPerRow);
  std::string escaped;
  for (const char letter : json) escaped += letter == '\'' ? "\\22" : std::string(1, letter);
  return escaped;
}

std::string RowMajor(int rank) {
  std::vector<int> minor_to_major;
  for (int i = rank; i-- > 0;) minor_to_major.push_back(i);
  return fmt::format("dense<[{}]> : tensor<{}xindex>", fmt::join(minor_to_major, ", "), rank);
}

// cuDNN names the heads before the tokens in its results, but lays them out as its operands are.
Tensors CallCudnn(const AttentionOptions& options, bool backward, const Tensors& operands, Types results) {
  std::vector<std::string> operand_layouts;
  std::vector<std::string> result_layouts;
  for (const Tensor& operand : operands) operand_layouts.push_back(RowMajor(operand.rank()));
  for (Type& type : results) {
    if (type.rank() == 4) type = {type.dtype, {type.shape[0], type.shape[2], type.shape[1], type.shape[3]}};
    result_layouts.push_back(type.rank() == 4 ? "dense<[3, 1, 2, 0]> : tensor<4xindex>" : RowMajor(type.rank()));
  }
  const std::string attributes = fmt::format(
      "api_version = 2 : i32, backend_config = \"{}\", call_target_name = \"__cudnn$fmhaSoftmax{}\", "
      "called_computations = [], has_side_effect = false, operand_layouts = [{}], "
      "result_layouts = [{}, dense<0> : tensor<1xindex>]",
      BackendConfig(options, operands[0], backward), backward ? "Backward" : "", fmt::join(operand_layouts, ", "),
      fmt::join(result_layouts, ", "));
  Tensors outputs =
      Apply(std::make_shared<InstructionOp>("stablehlo.custom_call", results, attributes, true), operands);
  for (Tensor& output : outputs) {
    if (output.rank() == 4) output = Transpose(output, {0, 2, 1, 3});
  }
  return outputs;
}

// For each token of all the rows end to end, the number of its segment. One begins where a query sees only itself.
Tensor NumberSegments(const Tensor& first) {
  const int64_t tokens = first.count();
  Tensor sum = Reshape(Equal(first, Iota(first.shape(), 1)), {tokens});
  for (int64_t step = 1; step < tokens; step *= 2) {
    sum = sum + Concat({Full({kI32, {step}}, 0), Slice(sum, 0, 0, tokens - step)}, 0);
  }
  return sum - 1;
}

// The segments of one call, each in a slot. Slots past the last segment are empty, and start at the end.
class Slots {
 public:
  // `slot` is each token's, and is out of range for those of other calls.
  Slots(const Tensor& slot, int64_t rows)
      : rows_(rows),
        length_(slot.count() / rows),
        count_(rows * kSlotsPerRow),
        slot_(slot),
        starts_(Sum(Less(slot, Iota({count_ + rows, 1}, 0)), 1)) {}

  // The last operands of a call: the lengths in tokens and the offsets in elements, of the queries and of the keys.
  Tensors After(Tensors operands) const {
    const Tensor lengths =
        Reshape(Slice(starts_, 0, 1, count_ + 1) - Slice(starts_, 0, 0, count_), {rows_, kSlotsPerRow});
    const auto offsets = [&](const Tensor& x) {
      return Reshape(starts_ * static_cast<double>(x.size(2) * x.size(3)), {rows_, kSlotsPerRow + 1});
    };
    operands.insert(operands.end(), {lengths, lengths, offsets(operands[0]), offsets(operands[1])});
    return operands;
  }

  // cuDNN keeps the log-sum-exp as [slot, head, place in the segment], and the graph as [row, token, head].
  Type Statistics(int64_t heads) const { return {kF32, {count_, heads, length_}}; }

  Tensor BySlot(const Tensor& log_sum) const {
    const Tensor token = Slice(starts_, 0, 0, count_) + Iota({length_}, 0);
    return Transpose(Take(Reshape(log_sum, {slot_.count(), log_sum.size(2)}), token), {0, 2, 1});
  }

  Tensor ByToken(const Tensor& statistics) const {
    const Tensor place = Iota(slot_.shape(), 0) - Sum(Equal(slot_, Iota(starts_.shape(), 0)) * starts_, 0);
    const Tensor table = Reshape(Transpose(statistics, {0, 2, 1}), {count_ * length_, statistics.size(1)});
    return Take(table, Reshape(slot_ * static_cast<double>(length_) + place, {rows_, length_}));
  }

  // A call leaves the results of other tokens unwritten.
  Tensor Merge(const Tensor& fresh, const Tensor& earlier) const {
    Shape shape{rows_, length_};
    shape.resize(fresh.rank(), 1);
    return Select(Reshape(Less(-1, slot_) * Less(slot_, static_cast<double>(count_)), shape), fresh, earlier);
  }

 private:
  int64_t rows_, length_, count_;
  Tensor slot_;
  Tensor starts_;  // [slots + rows, 1]
};

Tensors Forward(const AttentionOptions& options, const Tensors& in, const Slots& slots) {
  const Tensors out =
      CallCudnn(options, false, slots.After({in[0], in[1], in[2]}), {in[0].type(), slots.Statistics(in[0].size(2))});
  return {out[0], slots.ByToken(out[1])};
}

Tensors Gradient(const AttentionOptions& options, const Tensors& in, const Slots& slots) {
  return CallCudnn(options, true, slots.After({in[0], in[1], in[2], slots.BySlot(in[7]), in[5], in[6]}),
                   {in[0].type(), in[1].type(), in[2].type()});
}

}  // namespace

Tensors CudnnAttention(const Node& node, const Tensors& inputs) {
  const auto* gradient = node.As<GradientOp<AttentionOp>>();
  const AttentionOp* op = gradient != nullptr ? &gradient->forward : node.As<AttentionOp>();
  if (op == nullptr || !CanFuse(op->options, inputs[0], inputs[2])) return {};

  const int64_t rows = inputs[0].size(0);
  const auto per_call = static_cast<double>(rows * kSlotsPerRow);
  const Tensor segment = NumberSegments(inputs[3]);
  const Tensor calls = Squeeze(Slice(segment, 0, segment.count() - 1, segment.count()), 0) / per_call + 1;
  Tensors zeros;
  for (const Type& type : node.types) zeros.push_back(Full(type, 0));
  return Loop(Full({kI32}, 0), calls, zeros, [&](const Tensor& call, const Tensors& earlier) {
    const Slots slots(segment - call * per_call, rows);
    Tensors outputs = (gradient != nullptr ? Gradient : Forward)(op->options, inputs, slots);
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = slots.Merge(outputs[i], earlier[i]);
    return outputs;
  });
}

}  // namespace weft::stablehlo
