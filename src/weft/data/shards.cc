#include "weft/data/shards.h"

#include <strings.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <memory>
#include <set>
#include <utility>

#include "weft/base/error.h"
#include "weft/base/glob.h"
#include "weft/base/log.h"
#include "weft/data/cache_entry.h"

namespace weft {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint32_t kMostIds = 1 << 24;

struct Format {
  int32_t magic, version;
  int64_t token_bytes;
};
constexpr std::array<Format, 2> kFormats{{{20240520, 1, 2}, {20240801, 7, 4}}};

struct Header {
  int32_t magic = 0, version = 0, tokens = 0;
  std::array<int32_t, 253> unused{};
};
constexpr int64_t kHeaderBytes = sizeof(Header);

Header HeaderOf(const File& file) {
  Header header;
  file.ReadAt(0, std::as_writable_bytes(std::span(&header, 1)));
  return header;
}

const Format* FormatOf(const Header& header) {
  const auto* format = std::ranges::find(kFormats, header.magic, &Format::magic);
  return format == kFormats.end() ? nullptr : format;
}

bool IsNpy(const Path& file) { return strcasecmp(file.extension().c_str(), ".npy") == 0; }

TokenLayout LayoutOf(const File& file, int64_t raw_token_bytes) {
  const std::string name = file.path().string();
  const Header header = HeaderOf(file);
  std::optional<TokenLayout> layout;
  if (const Format* format = IsNpy(file.path()) ? nullptr : FormatOf(header)) {
    Require(header.version == format->version, "{} is a shard of version {}, and Weft reads {}. Make it again", name,
            header.version, format->version);
    layout = {kHeaderBytes, format->token_bytes, header.tokens};
  } else {
    layout = ReadNpyHeader(file);
  }
  const int64_t size = file.size();
  if (!layout) {
    Require(size % raw_token_bytes == 0,
            "{} has no header, and its {} bytes are no whole number of tokens of {} bits. Check npy_dtype", name, size,
            8 * raw_token_bytes);
    return {0, raw_token_bytes, size / raw_token_bytes};
  }
  Require(
      layout->tokens >= 0 && layout->tokens <= size && size == layout->offset + layout->tokens * layout->token_bytes,
      "{} has {} bytes, which is not a header and the {} tokens that it counts. Copy or make it again", name, size,
      layout->tokens);
  return *layout;
}

// What no int32 holds becomes -1.
template <class Stored>
void ReadAs(const File& file, int64_t offset, std::span<int32_t> into) {
  thread_local std::vector<Stored> stored;
  stored.resize(into.size());
  const auto bytes = std::as_writable_bytes(std::span(stored));
  Require(file.ReadAt(offset, bytes) == std::ssize(bytes), "{} was cut short while in use", file.path().native());
  std::ranges::transform(stored, into.begin(),
                         [](Stored id) { return std::in_range<int32_t>(id) ? static_cast<int32_t>(id) : -1; });
}

void ReadTokens(const File& file, const TokenLayout& layout, int64_t first, std::span<int32_t> into) {
  auto* read = ReadAs<uint64_t>;
  if (layout.token_bytes == 4) read = ReadAs<int32_t>;
  if (layout.token_bytes == 2) read = layout.is_signed ? ReadAs<int16_t> : ReadAs<uint16_t>;
  if (layout.token_bytes == 1) read = layout.is_signed ? ReadAs<int8_t> : ReadAs<uint8_t>;
  read(file, layout.offset + first * layout.token_bytes, into);
}

}  // namespace

bool IsShard(const Path& file) {
  if ((!IsNpy(file) && file.extension() != ".bin") || !Inspect(file).is_file()) return false;
  return IsNpy(file) || FormatOf(HeaderOf(File(file, File::Mode::kRead))) != nullptr;
}

std::vector<Path> FindShards(const std::vector<std::string>& patterns) {
  std::vector<Path> shards;
  std::string other;
  std::set<Path> seen;
  for (const std::string& pattern : patterns) {
    const std::vector<Path> matches = Glob(pattern);
    if (matches.empty()) other = pattern + " matches no files";
    for (const Path& path : matches) {
      if (!IsShard(path)) {
        other = path.string() + " is not a shard of tokens";
      } else if (seen.insert(IsUrl(path) ? path : canonical(path)).second) {
        shards.push_back(path);
      }
    }
  }
  if (shards.empty() || other.empty()) return shards;
  Fail("{}, and is named beside shards such as {}. Name only shards, or only text, or give each a weight", other,
       shards[0].string());
}

void WriteShard(const Path& file, std::span<const int32_t> tokens, int64_t vocab_size) {
  const Format& format = kFormats[vocab_size <= 1 << 16 ? 0 : 1];
  const Header header{format.magic, format.version, static_cast<int32_t>(tokens.size())};
  std::string bytes(kHeaderBytes + std::ssize(tokens) * format.token_bytes, '\0');
  std::memcpy(bytes.data(), &header, kHeaderBytes);
  for (int64_t i = 0; i < std::ssize(tokens); ++i) {
    std::memcpy(&bytes[kHeaderBytes + i * format.token_bytes], &tokens[i], format.token_bytes);
  }
  WriteFile(file, bytes);
}

Shards::Shards(const std::vector<Path>& files, int64_t raw_token_bytes) : raw_token_bytes_(raw_token_bytes) {
  for (const Path& path : files) {
    auto file = std::make_shared<File>(path, File::Mode::kRead);
    const TokenLayout layout = LayoutOf(*file, raw_token_bytes);
    if (!IsUrl(path)) file = nullptr;  // There may be more shards than a process may keep open.
    shards_.push_back({path, layout, tokens(), tokens() + layout.tokens, file});
  }
  Require(tokens() > 1, "there is nothing to predict in {}. Name shards with more tokens", files.at(0).string());
}

void Shards::Read(int64_t first, std::span<int32_t> into) const {
  for (auto shard = std::ranges::upper_bound(shards_, first, {}, &Shard::end); !into.empty(); ++shard) {
    const std::span part = into.first(std::min<int64_t>(std::ssize(into), shard->end - first));
    if (part.empty()) continue;
    std::optional<File> opened;
    const File& file = shard->file ? *shard->file : opened.emplace(shard->path, File::Mode::kRead);
    ReadTokens(file, shard->layout, first - shard->first, part);
    first += std::ssize(part);
    into = into.subspan(part.size());
  }
}

Shards::Survey Shards::ReadAll(int64_t mark) const {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> hash(XXH3_createState(), XXH3_freeState);
  XXH3_64bits_reset(hash.get());
  Survey survey;
  std::vector<int32_t> block(std::min<int64_t>(tokens(), 1 << 20));
  for (const Shard& shard : shards_) {
    ShowStatus(fmt::format("Checking the shards: {}%", 100 * shard.first / tokens()));
    for (int64_t at = shard.first; at < shard.end; at += std::ssize(block)) {
      const std::span ids = std::span(block).first(std::min<int64_t>(std::ssize(block), shard.end - at));
      Read(at, ids);
      XXH3_64bits_update(hash.get(), ids.data(), ids.size_bytes());
      survey.marks += std::ranges::count(ids, mark);
      uint32_t highest = 0;
      for (const int32_t id : ids) highest = std::max(highest, static_cast<uint32_t>(id));
      if (highest < survey.vocab_size) continue;
      Require(highest < kMostIds, "{} has a token that is negative, or past {}. {}", shard.path.string(), kMostIds,
              shard.layout.offset == 0 ? "It has no header, so check npy_dtype" : "Make it again");
      survey.vocab_size = int64_t{highest} + 1;
      survey.needs_it = &shard - shards_.data();
    }
  }
  ShowStatus("");
  survey.fingerprint = XXH3_64bits_digest(hash.get());
  return survey;
}

Shards::Survey Shards::ReadAll(int64_t mark, const Path& cache) const {
  std::string recipe = fmt::format("{} {} ", mark, raw_token_bytes_);
  for (const Shard& shard : shards_) recipe += Stamp(Inspect(shard.path));
  const auto fill = [&](CacheEntry& entry) { entry.Note(ReadAll(mark)); };
  return CacheEntry::Get(cache / CacheEntry::Name("shards", recipe), fill)->notes<Survey>();
}

}  // namespace weft
