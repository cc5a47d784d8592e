#include "weft/models/model.h"

#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/models/checks.h"
#include "weft/models/encoders/blocks.h"
#include "weft/models/encoders/encode.h"
#include "weft/models/family.h"
#include "weft/models/multi_token.h"
#include "weft/nn/axes.h"

namespace weft {
namespace {

double Real(int64_t n) { return static_cast<double>(n); }

}  // namespace

Head TraceModel(const Config& c, Variables& variables, const Pass& given, const Tensor& tokens) {
  CheckModel(c);
  CheckContext(c, given.longest > 0 ? given.longest : tokens.size(1));  // A paged step holds many sequences.
  const Family& family = FamilyOf(c);
  const Parts parts = family.parts(c);
  const DType dtype = ParseDType(c.dtype);
  variables.weight_dtype = ParseDType(c.weight_dtype);
  variables.measures_layers = c.record_internal_nn_metrics;
  const Scope embedder = Scope(variables) / "token_embedder";
  const Scope decoder = Scope(variables) / "decoder";
  const Dim vocabulary{axes::kVocab, c.vocab_size};
  const Dim embed{axes::kEmbedVocab, c.emb_dim};

  Pass pass = WithMedia(c, variables, given);
  const Tensor is_slot = IsSlot(pass);
  pass.tokens = is_slot ? Select(is_slot, 0, tokens) : tokens;

  const Tensor table = embedder.Weight("embedding", {vocabulary, embed}, Initializer::Normal(1 / parts.embedding_gain));
  const auto look_up = [&](const Tensor& ids) { return Cast(Take(table, ids), dtype).WithAxes(axes::Residual()); };
  Tensor x = look_up(pass.tokens);
  if (parts.embedding_gain != 1) x = x * parts.embedding_gain;
  if (is_slot) x = Select(ExpandDims(is_slot, 2), SlotVector(pass, 0), x);
  x = pass.Dropout(embedder, x);
  if (c.use_untrainable_positional_embedding) x = x + Cast(Waves(pass.positions, c.emb_dim, 10000), dtype);
  if (c.trainable_position_size > 0) {
    const Tensor places =
        (decoder / "position_embedder")
            .Weight("embedding", {{axes::kVocab, c.trainable_position_size}, embed}, Initializer::Normal(1));
    x = x + Cast(Take(places, pass.positions), dtype);
  }

  x = family.layers(decoder, c, parts, pass, x);

  const Tensor normed = Norm(decoder / "decoder_norm", x, parts.norm);
  Head head{pass.Dropout(decoder, normed),
            table,
            {c.logits_via_embedding, static_cast<float>(LogitScale(c)), static_cast<float>(c.final_logits_soft_cap)}};
  if (c.logits_dot_in_fp32) head.hidden = Cast(head.hidden, kF32);
  if (!c.logits_via_embedding) {
    const auto initializer =
        parts.head_starts_at_zero ? Initializer::Constant(0) : Initializer::Truncated(InverseRoot(c.emb_dim));
    head.table = (decoder / "logits_dense").Weight("kernel", {embed, vocabulary}, initializer);
  }
  if (c.mtp_num_layers > 0 && pass.paging == nullptr) {
    PredictFurther(Scope(variables), c, parts, pass, c.mtp_norm_main_hidden_state ? normed : x, look_up, head);
  }
  return head;
}

Weights ModelWeights(const Config& config) {
  Variables variables;
  const Tensor ids = Parameter({kI32, {1, 1}});
  TraceModel(config, variables, Pass::OverPackedRows(ids, ids), ids);
  return variables.weights;
}

namespace {

StepFlops CountOwnFlops(const Config& c) {
  const double rows = c.per_device_batch_size * Real(c.gradient_accumulation_steps);
  Work work{Real(c.emb_dim) * Real(c.vocab_size)};
  for (int64_t layer = 0; layer < CountLayers(c) + c.mtp_num_layers; ++layer) work = work + FamilyOf(c).work(c, layer);
  return {6 * rows * Real(c.max_target_length) * work.weights, 6 * rows * work.attention};
}

}  // namespace

StepFlops CountFlops(const Config& c) {
  StepFlops flops = CountOwnFlops(c);
  const auto add_forward_pass = [&](Config model) {
    model.per_device_batch_size = c.per_device_batch_size;
    model.gradient_accumulation_steps = c.gradient_accumulation_steps;
    model.max_target_length = c.max_target_length;
    const StepFlops more = CountOwnFlops(model);
    flops = {flops.weights + more.weights / 3, flops.attention + more.attention / 3};
  };
  if (c.use_dpo && c.algo == "dpo") add_forward_pass(c);
  if (c.teacher_model && c.offline_data_dir.empty()) add_forward_pass(*c.teacher_model);
  return flops;
}

}  // namespace weft
