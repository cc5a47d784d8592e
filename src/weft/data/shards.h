#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "weft/base/files.h"
#include "weft/data/npy.h"

// Files of nothing but tokens. The .bin files of llm.c have a header of 256 int32 (a magic number, a version, the
// count), and tokens of 16 bits in its format for GPT-2 and 32 in that for Llama 3. A .npy file has NumPy's header or,
// as OLMo writes them, none.
namespace weft {

bool IsShard(const Path& file);

// Empty if the files and globs name no shard. Shards beside other files are an error.
std::vector<Path> FindShards(const std::vector<std::string>& patterns);

// As a .bin file, in the format with the narrowest tokens that `vocab_size` allows.
void WriteShard(const Path& file, std::span<const int32_t> tokens, int64_t vocab_size);

// Shards, in order, as one stream of tokens.
class Shards {
 public:
  struct Shard {
    Path path;
    TokenLayout layout;
    int64_t first, end;          // In the stream.
    std::shared_ptr<File> file;  // Kept only in a store, where opening is a request.
  };

  // The tokens of a file without a header have `raw_token_bytes`.
  explicit Shards(const std::vector<Path>& files, int64_t raw_token_bytes = 4);

  const std::vector<Shard>& files() const { return shards_; }
  int64_t raw_token_bytes() const { return raw_token_bytes_; }
  int64_t tokens() const { return shards_.empty() ? 0 : shards_.back().end; }

  void Read(int64_t first, std::span<int32_t> into) const;

  struct Survey {
    int64_t vocab_size = 0;    // The least that holds every token.
    int64_t needs_it = 0;      // The first of the files to need that much.
    int64_t marks = 0;         // How often the given token occurs.
    uint64_t fingerprint = 0;  // Of the tokens alone.
  };
  // Reads them all, unless `cache` has the answer for these very files.
  Survey ReadAll(int64_t mark, const Path& cache) const;

 private:
  Survey ReadAll(int64_t mark) const;

  std::vector<Shard> shards_;
  int64_t raw_token_bytes_;
};

}  // namespace weft
