#include "weft/checkpoint/manifest.h"

#include <crc32c/crc32c.h>

#include <nlohmann/json.hpp>

#include "weft/base/shallow_json.h"
#include "weft/hub/names.h"

namespace weft {
namespace {

using Json = nlohmann::json;

constexpr int64_t kFormatVersion = 3;
constexpr int64_t kMostBytes = 256 << 20;  // The checksums of 32 TiB.

// The first line holds the checksum of the rest.
std::string FirstLine(std::string_view rest) {
  return fmt::format(R"({{"checksum": "{:08x}",)", crc32c::Crc32c(rest.data(), rest.size()));
}

int64_t WholeNumber(const Json& json, const char* key) {
  Require(json.at(key).is_number_integer(), "'{}' is not a whole number", key);
  return json[key].get<int64_t>();
}

// Nothing if it is of a later version.
std::optional<Manifest> Parse(std::string_view text) {
  RequireShallow(text);
  const Json json = Json::parse(text);
  const std::string_view rest = text.substr(std::min(text.find('\n'), text.size()));
  const int64_t version = WholeNumber(json, "format_version");
  // Before the version is believed, as it may be what is damaged.
  if (json.contains("checksum") || version == kFormatVersion) {
    Require(text.starts_with(FirstLine(rest)), "it does not have the checksum that it was saved with");
  }
  if (version > kFormatVersion) return std::nullopt;
  Manifest manifest{.step = WholeNumber(json, "step")};
  Require(version >= 1 && manifest.step >= 0, "its version or step is out of range");
  json.at("config").get_to(manifest.config);
  json.at("data_position").get_to(manifest.data_position);
  json.at("fingerprints").get_to(manifest.fingerprints);
  if (version < 2) return manifest;
  manifest.step_rows = WholeNumber(json, "step_rows");
  manifest.replicas = WholeNumber(json, "replicas");
  if (version < 3) return manifest;
  json.at("owes_evaluation").get_to(manifest.owes_evaluation);
  json.at("reached_target").get_to(manifest.reached_target);
  for (const auto& [name, file] : json.at("files").items()) {
    Require(StaysInside(name), "the file {:?} is outside its folder", name);
    manifest.files[name] = Checksums::FromHex(WholeNumber(file, "bytes"), file.at("crc32c").get<std::string>());
  }
  return manifest;
}

}  // namespace

bool HasManifest(const Path& checkpoint) { return Inspect(checkpoint / kManifestName).exists(); }

Manifest ReadManifest(const Path& checkpoint) {
  const Path path = checkpoint / kManifestName;
  Require<Damaged>(HasManifest(checkpoint), "{} is missing", path.string());
  const std::string text = ReadFile(path, kMostBytes);
  std::optional<Manifest> manifest;
  try {
    manifest = Parse(text);
  } catch (const Json::exception& error) {
    Fail<Damaged>("{} is damaged: {}", path.string(), error.what());
  } catch (const Error& error) {
    Fail<Damaged>("{} is damaged: {}", path.string(), error.what());
  }
  Require(manifest.has_value(), "{} has a format version above {}, the highest that this Weft reads. Use a newer Weft",
          path.string(), kFormatVersion);
  return *std::move(manifest);
}

void WriteManifest(const Path& checkpoint, const Manifest& manifest) {
  Json files = Json::object();
  for (const auto& [name, sums] : manifest.files) files[name] = {{"bytes", sums.bytes}, {"crc32c", sums.Hex()}};
  const Json json = {{"format_version", kFormatVersion},
                     {"step", manifest.step},
                     {"config", manifest.config},
                     {"data_position", manifest.data_position},
                     {"fingerprints", manifest.fingerprints},
                     {"step_rows", manifest.step_rows},
                     {"replicas", manifest.replicas},
                     {"owes_evaluation", manifest.owes_evaluation},
                     {"reached_target", manifest.reached_target},
                     {"files", std::move(files)}};
  // A file name that is not UTF-8 must not cost the user a checkpoint.
  const std::string rest = json.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace).substr(1) + "\n";
  WriteFile(checkpoint / kManifestName, FirstLine(rest) + rest);
}

}  // namespace weft
