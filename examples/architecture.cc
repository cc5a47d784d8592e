// A new architecture: Llama's layer with Dynamic Tanh (arXiv:2503.10622) in the place of its two norms.
// The program is the whole of `weft`, with decoder_block=dynamic_tanh besides:
//
//   architecture train CONFIG.yml decoder_block=dynamic_tanh train_files=...
//   architecture decode out/train
//
// Gradients, remat, sharding, checkpoints, LoRA and the KV cache need no code.

#include <weft/extend.h>

using namespace weft;  // NOLINT(google-build-using-namespace)

namespace {

// scale * tanh(alpha * x). Asking a scope for a weight declares it.
Tensor DynamicTanh(const Scope& scope, const Tensor& x) {
  const Tensor scale = scope.Weight("scale", {{axes::kNorm, x.size(-1)}}, Initializer::Constant(1));
  return Cast(scale, x.dtype()) * Tanh(Gain(scope / "alpha", x, 0.5));
}

// All that lies between the embedding and the last norm. A layer is traced once, and its weights are stacked.
Tensor Layers(const Scope& decoder, const Config& config, const Parts& parts, const Pass& whole, const Tensor& input) {
  const Pass pass = whole.Rotating(RotaryOf(config));
  const auto apply = [&](const Scope& layer, Tensor x) {
    x = x + SelfAttention(layer / "self_attention", pass, DynamicTanh(layer / "attention_tanh", x), parts.attention);
    x = x + Mlp(layer / "mlp", pass, DynamicTanh(layer / "mlp_tanh", x), parts.mlp);
    return pass.Dropout(layer, x);
  };
  return (decoder / "layers").Repeat(config.num_decoder_layers, pass.remat, input, apply);
}

}  // namespace

int main(int argc, char** argv) {
  // Of the keys that only some families act on, it takes those in `keys`. The others are refused for it.
  RegisterFamily({.block = "dynamic_tanh", .keys = "attention_bias|mlp_bias", .layers = Layers});
  return RunCommandLine(argc, argv);
}
