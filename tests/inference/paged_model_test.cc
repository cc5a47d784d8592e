#include <fmt/ranges.h>

#include "inference/families.h"
#include "support/decoder.h"
#include "support/files.h"
#include "support/pjrt.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/narrow.h"

namespace weft {
namespace {

// The logits after each of these many more tokens, and the same rows of the full pass.
std::pair<Array, Array> CachedAndFull(const Config& config, std::shared_ptr<Backend> backend,
                                      const std::vector<int64_t>& counts = {23, 1, 1, 37, 1, 7}) {
  const NamedArrays weights = NoisyWeights(config);
  const Array tokens = Ids({1, 70}, 1, config.vocab_size);
  const Array all = DocumentLogits(config, weights, tokens);
  Decoder decoder(config, weights, tokens.count(), std::move(backend));
  const Shape shape{std::ssize(counts), config.vocab_size};
  const std::pair both{Array(kF32, shape), Array(kF32, shape)};
  for (int64_t i = 0, fed = 0; i < shape[0]; fed += counts[i++]) {
    std::ranges::copy(decoder.Feed(tokens.ints().subspan(fed, counts[i])), &both.first.floats()[i * shape[1]]);
    std::copy_n(&all.floats()[(fed + counts[i] - 1) * shape[1]], shape[1], &both.second.floats()[i * shape[1]]);
  }
  return both;
}

TEST(PagedModel, GivesTheLogitsOfTheFullPass) {
  for (const Strings& keys : EveryKindOfLayer()) {
    const auto [cached, full] = CachedAndFull(ConfigWith(keys), MakeCpuBackend(2));
    EXPECT_TRUE(Close(cached, full, 1e-5)) << fmt::to_string(keys);
  }
}

const Strings kMixed{"decoder_block=gemma2", "sliding_window_size=5", "base_num_decoder_layers=2",
                     "base_num_kv_heads=4",  "vocab_size=52",         "ici_fsdp_parallelism=1"};
const Strings kCut{"ici_tensor_parallelism=2", "ici_autoregressive_parallelism=2"};

TEST(PagedModel, GivesThemOnAMesh) {
  const auto [cached, full] = CachedAndFull(ConfigWith(kMixed, kCut), MakeCpuBackend(4, 4));
  EXPECT_TRUE(Close(cached, full, 1e-5));

  const auto page_bytes = [](const Config& config, int devices) {
    return PlacedModel(config, RandomWeights(config), MakeCpuBackend(1, devices), kF32).PageBytes(8).at({});
  };
  EXPECT_EQ(page_bytes(ConfigWith(kMixed), 1), 2 * 2 * 8 * 4 * 6 * 4);
  EXPECT_EQ(page_bytes(ConfigWith(kMixed, kCut), 4), 2 * 2 * 8 * 6 * 4);
}

TEST(PagedModel, GivesThemThroughXla) {
  SKIP_WITHOUT_CPU_PLUGIN();
  const auto [cached, full] = CachedAndFull(ConfigWith(kMixed, kCut), OpenCpuPlugin(4), {13, 1, 1, 11});
  EXPECT_TRUE(Close(cached, full, 1e-5));
}

TEST(PagedModel, KeepsRecurrentStateOnAMeshAndThroughXla) {
  const Config config =
      ConfigWith(kRecurrent, {"decoder_block=qwen3_next", "num_experts=2", "base_moe_mlp_dim=4", "vocab_size=52",
                              "base_num_decoder_layers=2", "ici_fsdp_parallelism=1", "ici_tensor_parallelism=2"});
  const auto expect_same = [&](std::shared_ptr<Backend> backend) {
    const auto [cached, full] = CachedAndFull(config, std::move(backend), {13, 1, 1, 11});
    EXPECT_TRUE(Close(cached, full, 1e-5));
  };
  expect_same(MakeCpuBackend(1, 2));
  SKIP_WITHOUT_CPU_PLUGIN();
  expect_same(OpenCpuPlugin(2));
}

TEST(PagedModel, LatentsAndSummariesOnAMeshThroughXla) {
  SKIP_WITHOUT_CPU_PLUGIN();
  for (const Strings& keys : {kLatent + kIndexer, kCompressed}) {
    const Config config = ConfigWith(keys, {"vocab_size=52", "ici_fsdp_parallelism=1", "ici_tensor_parallelism=2"});
    const auto [cached, full] = CachedAndFull(config, OpenCpuPlugin(2), {13, 14});
    EXPECT_TRUE(Close(cached, full, 1e-5)) << config.decoder_block;
  }
}

TEST(PagedModel, WritesItsCacheInPlace) {
  SKIP_WITHOUT_CPU_PLUGIN();
  const Config config = TinyConfig();
  for (const auto& backend : {std::shared_ptr(MakeCpuBackend(1)), std::shared_ptr<Backend>(OpenCpuPlugin())}) {
    const PlacedModel model(config, RandomWeights(config), backend, kF32);
    const Function body = model.Trace({32, 700, {{Reach(), 200000}}}, 4, 2, 1).body;
    const auto executable = backend->Compile(body, {.donations = {{1, 8}, {2, 9}}});
    EXPECT_LT(executable->working_bytes(), body.results[1].type().bytes() / 10) << backend->Describe();
  }
}

TEST(PagedModel, AQuantizedCacheErrsByWhatItsBitsAllow) {
  for (const auto& [dtype, least, most] : {std::tuple("int8", 1e-3, 0.03), {"fp8", 0.01, 0.1}, {"int4", 0.1, 0.4}}) {
    for (const std::string axis : {"dkv", "heads_and_dkv"}) {
      Strings keys = kMixed;
      keys.insert(keys.end(),
                  {"quantize_kvcache=true", fmt::format("kv_quant_dtype={}", dtype), "kv_quant_axis=" + axis});
      const auto [cached, full] = CachedAndFull(ConfigWith(keys), MakeCpuBackend(1), {30, 1});
      EXPECT_TRUE(Close(cached, full, most)) << dtype << axis;
      EXPECT_FALSE(Close(cached, full, least)) << dtype << axis;
      EXPECT_TRUE(Close(CachedAndFull(ConfigWith(keys, kCut), MakeCpuBackend(1, 4), {30, 1}).first, cached, least));
    }
  }
}

TEST(PageCoding, KeepsTheNearestNumberOfItsFormat) {
  using enum PageCoding;
  for (const auto& [coding, format] : {std::pair(kInt8, IntegerFormat(8)), {kInt4, IntegerFormat(4)}, {kFp8, kE4M3}}) {
    // Magnitudes of many binades, and in each head one that makes the scale a half.
    const Array x = Tabulate(kF32, {9, 3, 61}, [&](int64_t i) {
      const double share = i % 61 == 7 ? 1 : std::pow(Random(1).Uniform(i), 1 + i % 5 * 3);
      return (i % 3 == 0 ? -0.5 : 0.5) * (format.largest + (format.is_integer() ? 0.5 : 0)) * share;
    });
    const Arrays results = Compute({x}, [&](const Tensors& t) {
      return Tensors{Decode(coding, Encode(coding, t[0], true), 61), Nearest(format, t[0] * 2) / 2};
    });
    EXPECT_EQ(Values(results[0]), Values(results[1])) << format.largest;
  }
}

}  // namespace
}  // namespace weft
