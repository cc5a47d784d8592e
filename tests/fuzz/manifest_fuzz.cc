#include "fuzz/fuzz.h"
#include "weft/checkpoint/manifest.h"

namespace weft {

std::vector<std::string> Seeds() {
  const Path path = AsFile("manifest.json", "");
  WriteManifest(path.parent_path(), {.step = 7,
                                     .config = {{"steps", "10"}},
                                     .data_position = R"({"epoch": 1})",
                                     .fingerprints = {{"data", "0f"}},
                                     .files = {{"params.safetensors", Checksums::Of("weights")}}});
  return {ReadFile(path, 1 << 10),
          R"({"format_version": 1, "step": 1, "config": {}, "data_position": "", "fingerprints": {}})"};
}

void Fuzz(std::string_view input) {
  // Hardly any change keeps the checksum, so an input of several lines gets the right one.
  std::string text(input);
  if (const size_t end = text.find('\n'); end != text.npos && text.size() < Checksums::kBlockBytes) {
    text.replace(0, end, fmt::format(R"({{"checksum": "{}",)", Checksums::Of(input.substr(end)).Hex()));
  }
  const Path folder = AsFile("manifest.json", text).parent_path();
  const Manifest manifest = ReadManifest(folder);
  Check(manifest.step >= 0, "a step is not negative");
  for (const auto& [name, sums] : manifest.files) {
    Check(sums.bytes <= std::ssize(sums.blocks) * Checksums::kBlockBytes, "every block has a checksum");
  }
  WriteManifest(folder, manifest);
  Check(ReadManifest(folder) == manifest, "it reads back");
}

}  // namespace weft
