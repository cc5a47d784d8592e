#include "weft/runtime/cpu/kernel.h"

#include <cstring>
#include <typeindex>
#include <unordered_map>

#include "weft/graph/autodiff.h"
#include "weft/graph/ops/activation.h"
#include "weft/graph/ops/adamw.h"
#include "weft/graph/ops/attention.h"
#include "weft/graph/ops/cross_entropy.h"
#include "weft/graph/ops/delta_rule.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/norm.h"
#include "weft/graph/ops/packed.h"
#include "weft/graph/ops/paged_attention.h"
#include "weft/graph/ops/ranking.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/rope.h"
#include "weft/graph/ops/source.h"
#include "weft/graph/ops/tiles.h"
#include "weft/graph/scan.h"
#include "weft/runtime/cpu/exchange_ops.h"
#include "weft/runtime/cpu/fused_ops.h"
#include "weft/runtime/cpu/kernels/kernels.h"

namespace weft::cpu {
namespace {

const std::unordered_map<std::type_index, KernelFactory*>& Factories() {
  static const std::unordered_map<std::type_index, KernelFactory*> factories{
      {typeid(AdamWOp), AdamWKernel},
      {typeid(AttentionOp), AttentionKernel},
      {typeid(GradientOp<AttentionOp>), AttentionGradientKernel},
      {typeid(ConcatOp), ConcatKernel},
      {typeid(CrossEntropyOp), CrossEntropyKernel},
      {typeid(DeltaRuleOp), DeltaRuleKernel},
      {typeid(GradientOp<DeltaRuleOp>), DeltaRuleGradientKernel},
      {typeid(DeviceIdOp), DeviceIdKernel},
      {typeid(DynamicSliceOp), DynamicSliceKernel},
      {typeid(FoldOp), FoldKernel},
      {typeid(LargestOp), ReduceKernel},
      {typeid(LiteralOp), LiteralKernel},
      {typeid(MapOp), MapKernel},
      {typeid(MatmulOp), MatmulKernel},
      {typeid(NormOp), NormKernel},
      {typeid(GradientOp<NormOp>), NormGradientKernel},
      {typeid(PagedAttentionOp), PagedAttentionKernel},
      {typeid(PagedScoresOp), PagedScoresKernel},
      {typeid(PagedDeltaRuleOp), PagedDeltaRuleKernel},
      {typeid(PutOp), PutKernel},
      {typeid(PackedProductOp), PackedProductKernel},
      {typeid(ReduceOp), ReduceKernel},
      {typeid(RopeOp), RopeKernel},
      {typeid(ScanOp), ScanKernel},
      {typeid(ScatterAddOp), ScatterAddKernel},
      {typeid(ScatterAlongOp), ScatterAlongKernel},
      {typeid(SigmoidUnitOp), SigmoidUnitKernel},
      {typeid(GradientOp<SigmoidUnitOp>), SigmoidUnitGradientKernel},
      {typeid(StartOp), StartKernel},
      {typeid(SumSquaresOp), SumSquaresKernel},
      {typeid(TakeOp), TakeKernel},
      {typeid(TakeAlongOp), TakeAlongKernel},
      {typeid(TopIndicesOp), TopIndicesKernel},
      {typeid(UpdateSliceOp), UpdateSliceKernel},
      {typeid(WaitOp), WaitKernel},
      {typeid(WidenTilesOp), WidenTilesKernel},
  };
  return factories;
}

std::type_index KindOf(const Op& op) { return typeid(op); }

}  // namespace

bool HasKernel(const Node& node) { return Factories().contains(KindOf(*node.op)); }

Kernel MakeKernel(const Node& node, int threads) {
  Require(HasKernel(node), "the CPU has no kernel for {}", node.op->Name());
  return Factories().at(KindOf(*node.op))(node, threads);
}

void Copy(std::byte* to, const std::byte* from, int64_t bytes, ThreadPool& pool) {
  if (to == from) return;
  pool.ForRanges(bytes, 16 * kGrain,
                 [&](int64_t begin, int64_t end, int) { std::memcpy(to + begin, from + begin, end - begin); });
}

}  // namespace weft::cpu
