#include <cstdint>
#include <stdexcept>

#include "fuzz/fuzz.h"
#include "support/files.h"

namespace weft {

Path FixturePath(const Path& name) { return Fixture(name); }

std::string ReadFixture(const Path& name) { return ReadFile(Fixture(name), 1 << 20); }

Path AsFile(const Path& name, std::string_view bytes) {
  static const TempFolder folder;
  return folder.Write(name, bytes);
}

void Check(bool holds, const char* claim) {
  if (!holds) throw std::logic_error(claim);
}

}  // namespace weft

// Puts the seeds into the corpus, if the last argument is one.
extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  const weft::Path corpus = (*argv)[*argc - 1];
  if (!std::filesystem::is_directory(corpus)) return 0;
  int number = 0;
  for (const std::string& seed : weft::Seeds()) weft::WriteFile(corpus / fmt::format("seed-{}", ++number), seed);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  weft::ErrorOf([&] { weft::Fuzz({reinterpret_cast<const char*>(data), size}); });
  return 0;
}
