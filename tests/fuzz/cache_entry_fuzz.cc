// The input is an entry's manifest, which gets its right checksum so that the rest of it is read.

#include <xxhash.h>

#include "fuzz/fuzz.h"
#include "weft/base/log.h"
#include "weft/data/cache_entry.h"

namespace weft {
namespace {

constexpr std::string_view kEntry = "tokens-f034a99d8fee2e1731fd53f12002ef76";

std::string Stored(const char* file) { return ReadFixture(Path("tokens_v1") / kEntry / file); }

}  // namespace

std::vector<std::string> Seeds() {
  const std::string manifest = Stored("manifest");
  return {manifest.substr(0, manifest.size() - sizeof(uint64_t))};
}

void Fuzz(std::string_view input) {
  MuteLog();
  const Path folder = AsFile("values", Stored("values")).parent_path();
  AsFile("ends", Stored("ends"));
  const std::string name = folder.filename();
  const uint64_t checksum = XXH3_64bits_withSeed(input.data(), input.size(), XXH3_64bits(name.data(), name.size()));
  AsFile("manifest", std::string(input).append(reinterpret_cast<const char*>(&checksum), sizeof checksum));
  // The blocks were written under another folder's name, so only an entry that is all in its manifest can be sound.
  const auto entry = CacheEntry::Open(folder);
  Check(entry == nullptr || entry->values().bytes() + entry->ends().bytes() <= std::ssize(input), "no block passes");
}

}  // namespace weft
