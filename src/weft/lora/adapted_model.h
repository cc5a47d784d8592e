#pragma once

#include "weft/models/model.h"
#include "weft/quant/quantize.h"

// LoRA (arXiv:2106.09685), as a transform of a traced model: a product x W becomes x W + scale (x A) B.
//
// Beside a kernel there may be two adapters. The trained one is lora_rank's. The frozen one is part of the model that
// was named: all the adapters of earlier runs, side by side along the rank.
namespace weft {

// For each token, the part of the frozen adapter's rank that it uses: int32 [batch, length]. Empty for all of it.
struct RankRange {
  Tensor first, end;
};

// TraceModel, then the config's adapters and coded base, and then Quantize. Without LoRA it is just those two.
// Weights that the variables already have are read, and not declared again.
Head TraceAdapted(const Config& config, Variables& variables, const Pass& pass, const Tensor& tokens,
                  QuantizedStep* step = nullptr, const RankRange& ranks = {});

// The same model without the trained adapter, on the parameters of `adapted`. TraceAdapted may come before or after.
Head TraceBase(const Config& config, Variables& adapted, const Pass& pass, const Tensor& tokens);

// The weights that TraceAdapted declares. Pretrained::LoadPieces fills them.
Weights AdaptedWeights(const Config& config);

// The trained adapter's size, rank and modules, in a line. Empty without lora_rank.
std::string DescribeAdapter(const Config& config);

// Which of those LoRA trains, which belong to either adapter, and which stand for a kernel under lora_weight_qtype.
bool IsTrainedAdapter(std::string_view weight);
bool IsAdapter(std::string_view weight);
bool IsCoded(std::string_view weight);

}  // namespace weft
