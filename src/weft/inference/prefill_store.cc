#include "weft/inference/prefill_store.h"

#include <xxhash.h>

#include <algorithm>
#include <bit>

#include "weft/checkpoint/safetensors.h"
#include "weft/inference/prompt_media.h"

namespace weft {
namespace {

constexpr int32_t kPrefillVersion = 1;

std::string PoolName(size_t index) { return fmt::format("pool/{}", index); }

}  // namespace

Path PrefillStore::FileOf(const EngineRequest& request) const {
  std::vector<int32_t> key = request.prompt;
  if (request.media) request.media->AppendKey(0, std::ssize(request.prompt), key);
  const XXH128_hash_t hash = XXH3_128bits(key.data(), key.size() * sizeof(int32_t));
  return folder_ / fmt::format("{:016x}{:016x}.safetensors", hash.high64, hash.low64);
}

// Covers the pages and the model that made them.
Array PrefillStore::SealOf(const Prefill& prefill) const {
  uint64_t hash = fingerprint_;
  for (const Array& pages : prefill) hash = XXH3_64bits_withSeed(pages.data(), pages.bytes(), hash);
  return Array::Ints({2}, std::bit_cast<std::array<int32_t, 2>>(hash));
}

void PrefillStore::Write(const EngineRequest& request, const Prefill& prefill) const {
  NamedArrays arrays{{"version", Array::Ints({1}, {&kPrefillVersion, 1})}, {"seal", SealOf(prefill)}};
  for (size_t i = 0; i < prefill.size(); ++i) arrays[PoolName(i)] = prefill[i];
  MakeFolder(folder_);
  WriteSafetensors(FileOf(request), arrays);
}

Prefill PrefillStore::Read(const EngineRequest& request, std::string_view what) const {
  const Path file = FileOf(request);
  constexpr std::string_view kFix = "Decode once without load_from_prefill_dir";
  Require<UsageError>(Inspect(file).is_file(), "prefill_cache_dir={} has no KV cache of {}. {}", folder_.string(), what,
                      kFix);
  const NamedArrays arrays = ReadSafetensors(file);
  const auto holds = [&](const std::string& name, std::span<const int32_t> numbers) {
    const auto found = arrays.find(name);
    return found != arrays.end() && found->second.dtype() == kI32 && std::ranges::equal(found->second.ints(), numbers);
  };
  Require(holds("version", {&kPrefillVersion, 1}), "{} is not a KV cache that this Weft reads. {}", file.string(),
          kFix);
  Prefill prefill;
  while (arrays.contains(PoolName(prefill.size()))) prefill.push_back(arrays.at(PoolName(prefill.size())));
  Require(holds("seal", SealOf(prefill).ints()), "{} is from other weights or settings, or is damaged. {}",
          file.string(), kFix);
  return prefill;
}

}  // namespace weft
