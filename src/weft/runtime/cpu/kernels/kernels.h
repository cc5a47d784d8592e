#pragma once

#include "weft/runtime/cpu/kernel.h"

namespace weft::cpu {

// Makes the kernel for a node, which must outlive it.
using KernelFactory = Kernel(const Node& node, int threads);

KernelFactory AdamWKernel, SumSquaresKernel;
KernelFactory AttentionKernel, AttentionGradientKernel;
KernelFactory ConcatKernel, LiteralKernel, ReduceKernel, ScatterAddKernel, TakeKernel, UpdateSliceKernel;
KernelFactory CrossEntropyKernel;
KernelFactory DeviceIdKernel, FoldKernel, StartKernel, WaitKernel;
KernelFactory DynamicSliceKernel;
KernelFactory MapKernel;
KernelFactory MatmulKernel;
KernelFactory NormKernel, NormGradientKernel;
KernelFactory PagedAttentionKernel, PagedScoresKernel, PutKernel;
KernelFactory DeltaRuleKernel, DeltaRuleGradientKernel, PagedDeltaRuleKernel;
KernelFactory PackedProductKernel;
KernelFactory RopeKernel;
KernelFactory ScatterAlongKernel, TakeAlongKernel, TopIndicesKernel;
KernelFactory ScanKernel;
KernelFactory SigmoidUnitKernel, SigmoidUnitGradientKernel;
KernelFactory WidenTilesKernel;

// Highway compiles a kernel's file once for each instruction set. This defines the factory that picks among them.
#define WEFT_DISPATCH_KERNEL(Name) \
  HWY_EXPORT(Name);                \
  Kernel Name(const Node& node, int threads) { return HWY_DYNAMIC_DISPATCH(Name)(node, threads); }

}  // namespace weft::cpu
