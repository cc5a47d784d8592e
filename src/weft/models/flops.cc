#include "weft/models/flops.h"

#include <algorithm>

#include "weft/models/family.h"

namespace weft {
namespace {

double Real(int64_t n) { return static_cast<double>(n); }

}  // namespace

Work MlpWork(const Config& c, int64_t width) {
  return {Real(c.emb_dim) * Real(width) * Real(std::ssize(c.mlp_activations) + 1)};
}

Work FeedForwardWork(const Config& c, int64_t layer) {
  if (!HasExperts(c, layer)) return MlpWork(c, c.mlp_dim);
  return Work{Real(c.emb_dim * c.num_experts)} + MlpWork(c, (c.num_experts_per_tok + c.shared_experts) * c.moe_mlp_dim);
}

double CountPairs(const Config& c, int64_t window, int64_t chunk) {
  const int64_t length = c.max_target_length;
  const auto triangle = [](int64_t side) { return Real(side) * Real(side) / 2; };
  if (chunk > 0) return Real(length / chunk) * triangle(chunk) + triangle(length % chunk);
  return triangle(length) - (window > 0 ? triangle(std::max<int64_t>(length - window, 0)) : 0);
}

Work AttentionWork(const Config& c, int64_t layer) {
  const double pairs = CountPairs(c, Slides(c, layer) ? c.sliding_window_size : 0,
                                  c.attention_type == "chunk" ? c.chunk_attn_window_size : 0);
  return {2 * Real(c.emb_dim) * Real(c.num_query_heads + c.num_kv_heads) * Real(c.head_dim),
          2 * pairs * Real(c.num_query_heads * c.head_dim)};
}

Work UsualWork(const Config& c, int64_t layer) { return AttentionWork(c, layer) + FeedForwardWork(c, layer); }

}  // namespace weft
