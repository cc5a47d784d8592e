#include "fuzz/fuzz.h"
#include "weft/data/shards.h"

namespace weft {

std::vector<std::string> Seeds() {
  return {ReadFixture("speedrun/val_000000.bin"), ReadFixture("grain/uint16.npy"), ReadFixture("grain/int64.npy"),
          ReadFixture("grain/square.npy"), ReadFixture("grain/part-1.npy")};
}

void Fuzz(std::string_view input) {
  const Path bin = AsFile("tokens.bin", input);
  const Shards shards({IsShard(bin) ? bin : AsFile("tokens.npy", input)});
  Check(shards.tokens() <= std::ssize(input), "a token takes at least a byte");
  std::vector<int32_t> tokens(shards.tokens());
  shards.Read(0, tokens);
}

}  // namespace weft
