// Qwen3-Omni's audio encoder (arXiv:2509.17765): strided convolutions over each chunk of the spectrogram, and then
// attention over a few chunks at a time.

#include "weft/graph/ops/activation.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/source.h"
#include "weft/models/encoders/blocks.h"

namespace weft {
namespace {

// [batch, lines, n, features] to [batch, lines, half of n, 3 * features]: every other place, between its neighbours.
Tensor Windows(const Tensor& x) {
  const int64_t half = (x.size(2) + 1) / 2;
  const auto zeros = [&](int64_t n) { return Full({x.dtype(), {x.size(0), x.size(1), n, x.size(3)}}, 0); };
  const Tensor pairs = Reshape(Concat({zeros(1), x, zeros(2 * half + 1 - x.size(2))}, 2),
                               {x.size(0), x.size(1), half + 1, 2 * x.size(3)});
  return Concat({Slice(pairs, 2, 0, half), Slice(Slice(pairs, 2, 1, half + 1), 3, 0, x.size(3))}, 3);
}

// A 3 x 3 convolution with a stride of 2 over x [batch, chunks, frames, bands, channels].
Tensor Halved(const Scope& scope, const Tensor& x, int64_t outputs) {
  const int64_t batch = x.size(0);
  const int64_t chunks = x.size(1);
  const int64_t frames = (x.size(2) + 1) / 2;
  const int64_t bands = (x.size(3) + 1) / 2;
  const int64_t channels = x.size(4);
  Tensor h = Windows(Reshape(x, {batch, chunks * x.size(2), x.size(3), channels}));
  h = Windows(Reshape(h, {batch, chunks, x.size(2), bands * 3 * channels}));
  h = Transpose(Reshape(h, {batch, chunks * frames, 3, bands, 3, channels}), {0, 1, 3, 5, 4, 2});
  h = Convolution(scope, Reshape(h, {batch, chunks * frames * bands, channels * 9}), {channels, 3, 3}, outputs);
  return Reshape(Activate("gelu_exact", h), {batch, chunks, frames, bands, outputs});
}

// [batch, slots, channels * bands]
Tensor Downsampled(const Scope& tower, const Config& c, const EncoderInput& input) {
  const int64_t batch = input.values.size(0);
  const int64_t chunks = input.values.size(1);
  Tensor x = Reshape(input.values, {batch, chunks, 2 * c.n_window_for_audio, c.num_mel_bins_for_audio, 1});
  Tensor frames = Reshape(Field(input, place::kColumns), {batch, chunks, 1, 1, 1});
  for (int64_t i = 0; i < c.num_conv_layers_for_audio; ++i) {
    x = Halved(tower / fmt::format("convolution_{}", i), x, c.downsample_hidden_size_for_audio);
    frames = (frames + 1) / 2;
    x = Select(Less(Iota({x.size(2), 1, 1}, 0), frames), x, 0);
  }
  return Reshape(Transpose(x, {0, 1, 2, 4, 3}), {batch, chunks * x.size(2), x.size(4) * x.size(3)});
}

// A slot sees those of its group that hold sound, which come first.
Pass OverChunks(const Pass& pass, const EncoderInput& input, int64_t slots) {
  const Tensor groups = Field(input, place::kGroup);
  const Tensor together = Equal(ExpandDims(groups, 2), ExpandDims(groups, 1));
  const Tensor heard = Cast(Sum(Cast(together * ExpandDims(Field(input, place::kRows), 1), kF32), 2), kI32);
  const auto for_each_slot = [&](const Tensor& x) {
    return Reshape(Broadcast(x, {x.size(0), x.size(1), slots}), {x.size(0), x.size(1) * slots});
  };
  return Seeing(pass, for_each_slot(ExpandDims(GroupStarts(input), 2) * static_cast<double>(slots)),
                for_each_slot(heard));
}

Tensors Trace(const Scope& scope, const Config& c, const Pass& pass, const EncoderInput& input) {
  const int64_t slots = PieceShapeOf(c, Sense::kAudio).slots;
  const int64_t width = c.d_model_for_audio;
  Require<UsageError>(c.output_dim_for_audio == c.emb_dim, "output_dim_for_audio must be the model's width, {}",
                      c.emb_dim);
  Require<UsageError>(width % 2 == 0 && width > 2 && width % c.encoder_attention_heads_for_audio == 0,
                      "d_model_for_audio must be even, above 2, and a multiple of encoder_attention_heads_for_audio");
  Require<UsageError>(slots <= c.max_source_positions_for_audio,
                      "a chunk has {} tokens, which is above max_source_positions_for_audio", slots);
  const Scope tower = scope / "tower";
  const std::string activation =
      c.activation_function_for_audio == "gelu" ? "gelu_exact" : c.activation_function_for_audio;
  const EncoderLayer layer{c.encoder_attention_heads_for_audio, c.encoder_ffn_dim_for_audio, activation, 1e-5};

  Tensor x = Linear(tower / "bands", Downsampled(tower, c, input), width, /*bias=*/false);
  const Tensor in_chunk = Remainder(Iota({x.size(1)}, 0), static_cast<double>(slots));
  x = x + Cast(Waves(in_chunk, width, c.max_timescale_for_audio), x.dtype());
  x = layer.Apply(tower, StacksOf(c, Sense::kAudio)[0], OverChunks(pass, input, slots), x);
  x = Norm(tower / "norm", x, layer.norm());

  x = Activate(activation, Linear(scope / "projector/wi", x, width, /*bias=*/true));
  return {Linear(scope / "projector/wo", x, c.emb_dim, /*bias=*/true)};
}

}  // namespace

MediaEncoder OmniAudio() {
  const EncoderHub tower = OmniTower().hub;
  return {.block = "qwen3_omni",
          .decoders = "qwen3_moe",
          .trace = Trace,
          .hub = {.models = tower.models,
                  .section = "audio_config",
                  .fields = {{"d_model_for_audio", "d_model"},
                             {"encoder_attention_heads_for_audio", "encoder_attention_heads"},
                             {"encoder_ffn_dim_for_audio", "encoder_ffn_dim"},
                             {"encoder_layers_for_audio", "encoder_layers"},
                             {"activation_function_for_audio", "activation_function"},
                             {"num_mel_bins_for_audio", "num_mel_bins"},
                             {"n_window_for_audio", "n_window"},
                             {"n_window_infer_for_audio", "n_window_infer"},
                             {"downsample_hidden_size_for_audio", "downsample_hidden_size"},
                             {"max_source_positions_for_audio", "max_source_positions"},
                             {"output_dim_for_audio", "output_dim"}},
                  .defaults = R"({"d_model": 1280, "encoder_attention_heads": 20, "encoder_ffn_dim": 5120,
                      "encoder_layers": 32, "activation_function": "gelu", "num_mel_bins": 128, "n_window": 50,
                      "n_window_infer": 800, "downsample_hidden_size": 480, "max_source_positions": 1500,
                      "output_dim": 3584})",
                  .implied = R"({"num_conv_layers_for_audio": 3, "max_timescale_for_audio": 10000})",
                  .write =
                      [](const Config& c, HubFields&) {
                        Require(c.use_multimodal && c.vision_encoder_block == "qwen3_omni",
                                "transformers' Qwen3-Omni has its vision tower too. Set use_multimodal=true");
                      },
                  .modules = {{"tower/convolution_0", "audio_tower.conv2d1"},
                              {"tower/convolution_1", "audio_tower.conv2d2"},
                              {"tower/convolution_2", "audio_tower.conv2d3"},
                              {"tower/bands", "audio_tower.conv_out"},
                              {"tower/norm", "audio_tower.ln_post"},
                              {"projector/wi", "audio_tower.proj1"},
                              {"projector/wo", "audio_tower.proj2"}},
                  .layers = "audio_tower.layers",
                  .layer_modules =
                      EncoderLayerModules({"self_attn_layer_norm", "self_attn.q_proj", "self_attn.k_proj",
                                           "self_attn.v_proj", "self_attn.out_proj", "final_layer_norm", "fc1", "fc2"}),
                  .text_root = tower.text_root,
                  .root = tower.root,
                  .before_head = tower.before_head}};
}

}  // namespace weft
